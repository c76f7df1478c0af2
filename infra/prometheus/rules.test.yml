# promtool test rules infra/prometheus/rules.test.yml
rule_files: [rules.yml]
tests:
  - name: a healthy deployment raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="ringfence"}', values: 1x40 }
      - { series: 'ringfence_requests_total{model="m",outcome="answered"}', values: 0+1000x40 }
      - { series: 'ringfence_requests_total{model="m",outcome="refused"}', values: 0+10x40 }
      - { series: 'ringfence_requests_total{model="m",outcome="unavailable"}', values: 0x40 }
      - { series: 'ringfence_pool_used_ratio{model="m",pool="service"}', values: 0.2x40 }
      - { series: ringfence_linked_accounts, values: 12x40 }
      - { series: 'ringfence_worker_partitions{agent="coordinator",instance="a"}', values: 1x40 }
      - { series: 'ringfence_worker_partitions{agent="coordinator",instance="b"}', values: 0x40 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 35m, exp_samples: [] }

  - name: every fault raises its alert
    interval: 1m
    input_series:
      - { series: 'up{job="ringfence"}', values: 0x40 }
      - { series: 'ringfence_requests_total{model="m",outcome="refused"}', values: 0+10x40 }
      - { series: 'ringfence_requests_total{model="m",outcome="failed"}', values: 0+10x40 }
      - { series: 'ringfence_requests_total{model="m",outcome="unavailable"}', values: 0+10x40 }
      - { series: 'ringfence_substituted_rows_total{model="m"}', values: 0+1x40 }
      - { series: 'ringfence_pool_used_ratio{model="m",pool="service"}', values: 0.95x40 }
      - { series: ringfence_spool_writable, values: 0x40 }
      - { series: ringfence_ledger_lag_seconds, values: 0+60x40 }
      - { series: ringfence_linked_accounts, values: 0+1x40 }
      - { series: 'ringfence_worker_partitions{agent="coordinator"}', values: 0x40 }
      - { series: ringfence_worker_kafka_up, values: 0x40 }
      - { series: ringfence_worker_history_up, values: 0x40 }
      - { series: ringfence_worker_lag, values: 5000x40 }
      - { series: ringfence_worker_restarts_total, values: 0+1x40 }
      - { series: ringfence_worker_dead_letters_total, values: 0+1x40 }
      - { series: ringfence_worker_replay_mismatches_total, values: 0+1x40 }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: [{ labels: "{}", value: 17 }]
