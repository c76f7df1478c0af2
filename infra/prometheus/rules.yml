# These expect one deployment, scraped under job names that start with "ringfence".
groups:
  - name: ringfence-sidecar
    rules:
      - alert: RingfenceDown
        expr: up{job=~"ringfence.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot be scraped." }

      - alert: RingfenceUnavailable
        expr: sum by (model) (rate(ringfence_requests_total{outcome="unavailable"}[5m])) > 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Callers of {{ $labels.model }} get 503: check the ledger and the disks." }

      - alert: RingfenceSpoolFull
        expr: ringfence_spool_writable == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot store events, so it answers 503." }

      - alert: RingfenceLedgerOutOfReach
        expr: ringfence_ledger_lag_seconds > 30
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} is not hearing from the ledger and learns of no new links." }

      - alert: RingfencePoolFilling
        expr: max by (model, pool) (ringfence_pool_used_ratio) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The {{ $labels.pool }} pool of {{ $labels.model }} is over half used." }

      - alert: RingfencePoolNearlyEmpty
        expr: max by (model, pool) (ringfence_pool_used_ratio{pool=~"service.*"}) > 0.9
        labels: { severity: critical }
        annotations: { summary: "Honest callers of {{ $labels.model }} will soon be refused by the {{ $labels.pool }} pool." }

      - alert: RingfenceManyRefusals
        expr: |
          sum by (model) (rate(ringfence_requests_total{outcome="refused"}[15m]))
            / sum by (model) (rate(ringfence_requests_total[15m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Over a tenth of the requests to {{ $labels.model }} find their budget used up." }

      - alert: RingfenceUpstreamFailing
        expr: |
          sum by (model) (rate(ringfence_requests_total{outcome="failed"}[5m]))
            / sum by (model) (rate(ringfence_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The model server fails over 1% of the requests to {{ $labels.model }}." }

      - alert: RingfenceCertifiedModelFailing
        expr: sum by (model) (increase(ringfence_substituted_rows_total[10m])) > 0
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.model }} is failing, and its callers get noise around a fixed vector." }

      - alert: RingfenceAccountsLinked
        expr: max(ringfence_linked_accounts) > max(ringfence_linked_accounts offset 15m)
        labels: { severity: info }
        annotations: { summary: "More accounts were linked: see `ringfence alerts`." }

  - name: ringfence-worker
    rules:
      - alert: RingfenceNoCoordinator
        expr: sum(ringfence_worker_partitions{agent="coordinator"}) != 1
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Exactly one worker should hold the ledger, and {{ $value }} do." }

      - alert: RingfenceKafkaDown
        expr: ringfence_worker_kafka_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} cannot reach Kafka." }

      - alert: RingfenceWorkerBehind
        expr: min_over_time(ringfence_worker_lag[5m]) > 1000
        labels: { severity: warning }
        annotations: { summary: "The {{ $labels.agent }} on {{ $labels.instance }} is not keeping up." }

      - alert: RingfenceAgentRestarting
        expr: increase(ringfence_worker_restarts_total[15m]) > 3
        labels: { severity: warning }
        annotations: { summary: "The {{ $labels.agent }} on {{ $labels.instance }} keeps restarting." }

      - alert: RingfenceDeadLetters
        expr: sum(increase(ringfence_worker_dead_letters_total[15m])) > 0
        labels: { severity: warning }
        annotations: { summary: "Events were set aside: read the dead-letter topic." }

      - alert: RingfenceReplayDiffers
        expr: sum(increase(ringfence_worker_replay_mismatches_total[1h])) > 0
        labels: { severity: warning }
        annotations: { summary: "A replay gave other leases or links than the first run." }

      - alert: RingfenceHistoryDown
        expr: ringfence_worker_history_up == 0
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot write to ClickHouse. Records wait in Kafka." }
