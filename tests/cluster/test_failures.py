"""Two sidecars and two workers. After each failure, the clients' own count audits the ledger."""

import json
import resource
import signal
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import kafka
import numpy as np
import psutil
import pytest
import requests
from kafka.structs import OffsetAndMetadata

from ringfence.monitor.sketch import Sketch
from ringfence_schemas.updates import Update
from ringfence_streams.parts import split
from tests.support.cluster import Clients, flooding, metric, ordinary, ringfence, until

pytestmark = pytest.mark.cluster

PLAN = 200
RING = [f"ring-{number}" for number in range(24)]
SUBSCRIBER = Path(__file__).parents[2] / "examples" / "subscriber.py"


def customer(rng):
    return f"customer-{rng.integers(400)}"


@pytest.fixture(scope="module")
def deployment(cluster):
    for _ in range(2):
        cluster.add_worker(
            "--failover-seconds", 4, "--checkpoint-seconds", 5, "--stall-seconds", 20
        )
    cluster.wait_for_agents()
    for name in "ab":
        cluster.start_sidecar(name, "--plan", PLAN, "--period-days", 36_500)
    return Clients(cluster)


@pytest.fixture
def clients(deployment, cluster):
    """Mends whatever the test broke, and then audits."""
    yield deployment
    cluster.broker.start()
    cluster.database.start()
    for worker in cluster.workers:
        worker.signal_all(signal.SIGCONT) if worker.running else worker.start()
    cluster.wait_for_agents()
    charged = deployment.audit()
    audit_updates(cluster)
    until(lambda: sketched_rows(cluster) == charged, "the table holds each row once")
    assert not any(worker.metric("replay_mismatches_total") for worker in cluster.workers)
    assert not cluster.messages(cluster.topics.dead_letters)


def audit_updates(cluster):
    """One writer: no revision is missing or repeated, and no lease is granted twice."""
    updates = list(map(Update.from_bytes, cluster.values(cluster.topics.leases)))
    assert [update.revision for update in updates] == list(range(1, len(updates) + 1))
    leases = Counter(lease.id for u in updates if not u.welcomed for lease in u.leases)
    assert set(leases.values()) == {1}
    pools = {level.pool: level.debited for update in updates for level in update.pools}
    (book,) = cluster.ledger().ledger.books()
    assert pools["service"] + pools["service-reserve"] >= book.service.precision


def sketched_rows(cluster):
    return Counter({a: Sketch.from_bytes(v).rows for a, v in cluster.table().items() if a and v})


def linked(cluster):
    return {a for a, d in cluster.decisions().items() if d and d["status"] == "linked"}


def test_a_ring_across_both_sidecars_is_linked_throttled_and_reported(cluster, clients, tmp_path):
    rng, log = np.random.default_rng(2), []
    seeds = ordinary(rng, 8)

    def ask(sidecar, account, row):
        if (status := clients.ask(sidecar, account, row)) == 200:
            log.append({"account": account, "input": row[0].tolist()})
        return status

    command = [sys.executable, SUBSCRIBER, cluster.broker.address, cluster.topics.alerts]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            for _ in range(PLAN):
                statuses = set()
                for number, account in enumerate(RING):  # each keeps to one sidecar
                    statuses.add(ask("ab"[number % 2], account, flooding(rng, seeds, 1)))
                    assert ask("ab"[number % 2], customer(rng), ordinary(rng, 1)) == 200
                if statuses == {429}:
                    break
            assert "accounts in c-" in subscriber.stdout.readline()
        finally:
            subscriber.kill()

    assert statuses == {429}
    assert linked(cluster) == set(RING)
    assert sum(clients.answered[account] for account in RING) < len(RING) * PLAN / 3
    for sidecar in "ab":
        assert clients.ask(sidecar, "newcomer-" + sidecar, ordinary(rng, 1)) == 200
    clients.audit()
    ((members,),) = cluster.sql("SELECT members FROM coalitions WHERE status = 'linked'")
    assert set(members) == set(RING)

    from_kafka = ringfence("alerts", "--json", *cluster.flags).stdout.splitlines()
    from_history = ringfence("alerts", "--json", "--clickhouse", cluster.clickhouse).stdout
    assert "ringfence.linked.v1" in {json.loads(line)["type"] for line in from_kafka}
    assert sorted(from_kafka) == sorted(from_history.splitlines())

    answered = "SELECT ts FROM requests WHERE outcome = 'answered' ORDER BY ts"
    for row, (ts,) in zip(log, cluster.sql(answered), strict=False):
        row["ts"] = ts
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, log)))
    scan = ringfence("scan", tmp_path / "log.jsonl", "--reference", cluster.profile_file, "--json")
    (coalition,) = json.loads(scan.stdout)["coalitions"]
    assert {member["account"] for member in coalition["members"]} == set(RING)


def test_a_linked_group_shares_one_plan_on_ordinary_inputs(cluster, clients):
    team = [f"team-{number}" for number in range(8)]
    cluster.command("link", *team)
    for turn in range(40 * PLAN):
        if clients.ask("ab"[turn % 2], team[turn % 8], ordinary(clients.rng, 4)) == 429:
            break
    assert 0.8 * PLAN <= sum(clients.answered[account] for account in team) <= 2 * PLAN
    cluster.wait_for_ledger()
    for sidecar in "ab":
        assert {clients.ask(sidecar, name, ordinary(clients.rng, 40)) for name in team} == {429}
    # Its members lie in several partitions of the table, on both workers.
    measured = f"SELECT name FROM leakage WHERE scope = 'coalition' AND accounts = {len(team)}"
    until(lambda: cluster.sql(measured), "the Monitor has measured the group")


def test_a_worker_is_killed_in_mid_batch(cluster, clients):
    with clients.traffic(customer, per_second=60):
        clients.wait_for_answers()
        leader = cluster.leader()

        def caught_in_a_transaction():
            leader.signal_all(signal.SIGSTOP)
            if not (caught := transaction_is_open(cluster)):
                leader.signal_all(signal.SIGCONT)
            return caught

        until(caught_in_a_transaction, "a step is half written")
        leader.kill()
        cluster.leader()
        clients.wait_for_answers()


def is_dead(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


def transaction_is_open(cluster):
    partition = kafka.TopicPartition(cluster.topics.leases, 0)
    with closing(kafka.KafkaAdminClient(**cluster.kafka.client_options())) as admin:
        written, committed = (
            admin.list_partition_offsets({partition: -1}, level)[partition].offset
            for level in ("read_uncommitted", "read_committed")
        )
    return written > committed


def test_a_full_disk_stops_a_checkpoint_half_way(cluster, clients):
    worker = cluster.workers[0]
    restarts = worker.metric("restarts_total", agent="monitor")
    (monitor,) = (agent for agent in worker.processes() if agent.cmdline()[-1] == "monitor")
    monitor.rlimit(resource.RLIMIT_FSIZE, (1, 1))
    with clients.traffic(customer):
        until(lambda: worker.metric("restarts_total", agent="monitor") > restarts, "it gives up")
        clients.wait_for_answers()


def test_a_sidecar_is_killed(cluster, clients):
    with clients.traffic(customer, per_second=60):
        clients.wait_for_answers()
        cluster.kill_sidecar("a")
        clients.wait_for_answers()
        cluster.start_sidecar("a")
        clients.wait_for_answers()


def test_a_paused_worker_wakes_after_its_replacement(cluster, clients):
    with clients.traffic(customer):
        clients.wait_for_answers()
        sleeper = cluster.leader()
        sleeper.signal_all(signal.SIGSTOP)
        others = [worker for worker in cluster.workers if worker is not sleeper]
        successor = cluster.leader(among=others)
        until(lambda: successor.metric("partitions", agent="monitor") == 4, "it has the table")
        saved = successor.metric("checkpoints_total", agent="monitor")
        until(lambda: successor.metric("checkpoints_total", agent="monitor") > saved, "it saves")
        sleeper.signal_all(signal.SIGCONT)
        clients.wait_for_answers(60)


def test_workers_leave_and_join(cluster, clients):
    with clients.traffic(customer):
        for worker in cluster.workers:
            clients.wait_for_answers()
            worker.stop()
            cluster.leader()
            worker.start()
            until(lambda w=worker: w.metric("partitions", agent="monitor"), "it has a share")


def test_the_broker_is_killed(cluster, clients):
    with clients.traffic(customer):
        clients.wait_for_answers()
        cluster.broker.kill()
        cluster.kill_sidecar("b")
        cluster.start_sidecar("b")
        clients.wait_for_answers(60)
    greedy = [clients.ask("a", "greedy", ordinary(clients.rng, 10)) for _ in range(PLAN // 5)]
    assert greedy[0] == 200
    assert greedy[-1] in (429, 503)
    assert clients.answered["greedy"] <= PLAN
    for worker in cluster.workers:
        until(lambda w=worker: not w.metric("kafka_up"), "the worker sees that Kafka is away")
        assert worker.status("/readyz") == worker.status("/healthz") == 200
    for sidecar in cluster.sidecars.values():
        assert requests.get(f"{sidecar.admin_url}/readyz").ok
    assert metric(cluster.sidecars["a"].admin_url, "ringfence_offline_total")

    cluster.broker.start()
    clients.audit()
    assert cluster.sql("SELECT id FROM requests WHERE offline AND account = 'greedy'")
    assert cluster.sql("SELECT id FROM alerts WHERE kind = 'gap'")


def test_clickhouse_is_down(cluster, clients):
    cluster.database.kill()
    with clients.traffic(customer):
        clients.wait_for_answers(40)
    cluster.wait_for_ledger()
    assert not clients.answered - cluster.charged()
    until(lambda: not all(w.metric("history_up") for w in cluster.workers), "a writer notices")
    for worker in cluster.workers:
        assert worker.status("/readyz") == worker.status("/healthz") == 200


def test_a_replay_from_offset_zero_doubles_nothing_and_links_nobody_again(cluster, clients):
    cleared, *rest = crowd = [f"crowd-{number}" for number in range(12)]
    seeds = ordinary(clients.rng, 4)

    def flood():
        for number, account in enumerate(crowd):
            clients.ask("ab"[number % 2], account, flooding(clients.rng, seeds, 1))
        return linked(cluster) >= set(crowd)

    until(flood, "the crowd is linked")
    cluster.command("unlink", cleared)
    before = cluster.decisions()
    assert before[cleared]["status"] == "clear"
    assert linked(cluster) >= set(rest)

    for worker in cluster.workers:
        worker.stop()
    topics = cluster.topics
    rewound = {
        topics.coordinator_group: [(topics.queries, 0)],
        topics.monitor_group: [(topics.lessons, number) for number in range(4)],
        topics.history_group: [(topics.records, 0)],
    }
    with closing(kafka.KafkaAdminClient(**cluster.kafka.client_options())) as admin:
        for group, partitions in rewound.items():
            zero = {kafka.TopicPartition(*p): OffsetAndMetadata(0, "", -1) for p in partitions}

            def rewind(group=group, zero=zero):
                return set(admin.alter_group_offsets(group, zero).values()) == {
                    kafka.errors.NoError
                }

            until(rewind, "the group is empty and can be moved")
    # And every event once more, as a mirror that starts over would send them.
    assert cluster.messages(topics.queries)[0].offset == 0
    events = cluster.values(topics.queries)
    cluster.send(message for value in events for message in split(topics.queries, value))
    for worker in cluster.workers:
        worker.start()
    cluster.wait_for_agents()
    assert cluster.decisions() == before


def test_an_erased_account_leaves_the_table_the_decisions_and_the_history(cluster, clients):
    pair = "erase-me", "erase-me-not"
    for account in pair:
        assert clients.ask("a", account, ordinary(clients.rng, 5)) == 200
    cluster.command("link", *pair)
    until(lambda: cluster.table().keys() >= set(pair), "their sketches are stored")
    assert cluster.decisions()[pair[0]]

    cluster.command("erase", pair[0])
    clients.forget(pair[0])
    until(lambda: cluster.table()[pair[0]] is None, "its sketch is deleted")
    assert cluster.decisions()[pair[0]] is None
    assert cluster.table()[pair[1]]
    until(
        lambda: not cluster.sql("SELECT 1 FROM requests WHERE account = 'erase-me'"), "it is gone"
    )


def test_a_stalled_agent_fails_its_liveness_check_and_is_replaced(cluster, clients):
    worker = cluster.leader()
    stuck = worker.processes()[1]
    stuck.suspend()
    until(lambda: worker.status("/healthz") == 503, "liveness fails")
    assert worker.status("/readyz") == 200
    until(lambda: worker.status("/healthz") == 200, "a new agent works")
    assert is_dead(stuck)


def test_the_agents_end_with_a_worker_that_is_killed_alone(cluster, clients):
    worker = cluster.workers[0]
    parent, *agents = worker.processes()
    parent.kill()
    worker.process.wait()
    until(lambda: all(map(is_dead, agents)), "the agents have gone")
    assert len(agents) == 2
