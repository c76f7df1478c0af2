"""What goes over the topics: bad events, large values, logs, and what is kept for how long."""

import base64
import gzip
import json
import subprocess
from collections import Counter
from contextlib import closing

import jsonschema
import kafka
import numpy as np
import pytest
import requests

from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Batch, Request
from ringfence_schemas.json import FOLDER
from ringfence_services.launch import launch_sidecar
from ringfence_streams.parts import HEADER, PART_BYTES, Message
from tests.support.cluster import (
    MODEL,
    RINGFENCE,
    WIDTH,
    Clients,
    Cluster,
    flooding,
    ordinary,
    ringfence,
    until,
)

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def worker(cluster):
    flags = "--replay-hours", 0, "--checkpoint-seconds", 1, "--failover-seconds", 4
    worker = cluster.add_worker(*flags, "--partitions", 2)
    cluster.wait_for_agents(2)
    return worker


@pytest.fixture(scope="module")
def clients(cluster, worker):
    cluster.start_sidecar("a", "--plan", 1_000_000)
    return Clients(cluster)


def publish(cluster, *flags):
    return ["publish", *flags, *cluster.flags, "--key-file", cluster.key_file]


def test_bad_events_become_dead_letters_and_the_stream_goes_on(cluster, clients):
    topic = cluster.topics.queries
    stray = Request(seq=1, ts=1.0, id="r", model="unknown", account="a", rows=1)
    bad = [
        Message(topic, b"not MessagePack"),
        Message(topic, None, b"a key alone"),
        Message(topic, b"the second half", headers=[(HEADER, b"x/1/2")]),
        Message(topic, b"", headers=[(HEADER, b"nonsense")]),
        Message(topic, Batch("elsewhere", [stray]).to_bytes()),
    ]
    cluster.send(bad)
    assert clients.ask("a", "after", ordinary(clients.rng, 1)) == 200
    clients.audit()
    letters = [json.loads(m.value) for m in cluster.messages(cluster.topics.dead_letters)]
    assert [base64.b64decode(letter["value"]) for letter in letters] == [
        m.value or b"" for m in bad
    ]
    assert "not registered" in letters[-1]["reason"]


def test_a_large_request_outlives_the_trimming_of_its_events_and_a_new_worker(
    cluster, worker, clients
):
    rows = 4 * PART_BYTES // (4 * WIDTH)
    assert clients.ask("a", "wholesale", ordinary(clients.rng, rows)) == 200
    clients.audit()
    topics = cluster.topics
    for topic in (topics.queries, topics.records):
        until(lambda t=topic: not cluster.messages(t), f"{topic} is trimmed")
    until(lambda: not cluster.messages(topics.lessons, 2), "the lessons are trimmed")
    until(lambda: len(cluster.values(topics.ledger)) == 1, "one snapshot is left")
    worker.kill()
    worker.start()
    cluster.wait_for_agents(2)
    assert clients.ask("a", "wholesale", ordinary(clients.rng, rows // 2)) == 200
    assert clients.audit()["wholesale"] == rows + rows // 2
    curve = (
        f"SELECT knowledge FROM leakage WHERE scope = 'service' AND rows >= {rows} ORDER BY rows"
    )
    until(lambda: len(cluster.sql(curve)) == 2, "the restored table answers")
    before, after = cluster.sql(curve)
    assert after > before  # the second request alone would teach less than the first


def test_a_replica_with_another_key_is_refused(cluster, clients, tmp_path):
    model = "--upstream", cluster.upstream, "--model", MODEL, "--reference", cluster.profile_file
    with (
        pytest.raises(InputError, match="different key"),
        launch_sidecar(tmp_path / "stranger", *cluster.flags, *model) as slow,
    ):
        assert slow.process.wait(180) == 2  # the answer came only after it had started
        raise InputError(slow.log)


def test_a_published_log_gives_the_coalitions_of_a_scan_and_counts_once(cluster, worker, tmp_path):
    rng, log = np.random.default_rng(3), tmp_path / "log.jsonl"
    seeds, lines = ordinary(rng, 10), []
    for ts in np.sort(rng.uniform(1.79e9, 1.79e9 + 86_400, 6000)):
        thief = rng.random() < 0.1
        row = flooding(rng, seeds, 1) if thief else ordinary(rng, 1)
        account = f"thief-{rng.integers(15)}" if thief else f"reader-{rng.integers(300)}"
        lines.append({"ts": ts, "account": account, "input": row[0].tolist()})
    log.write_text("\n".join(map(json.dumps, lines)))
    for _ in range(2):
        done = ringfence(*publish(cluster, log, "--reference", cluster.profile_file))
        assert done.returncode == 0, done.stderr
        assert "published 6,000 rows" in done.stderr
    expected = Counter(line["account"] for line in lines)
    until(lambda: not expected - cluster.charged(), "every row is charged")
    assert expected == {name: rows for name, rows in cluster.charged().items() if name in expected}

    scan = ringfence("scan", log, "--reference", cluster.profile_file, "--json")
    (coalition,) = json.loads(scan.stdout)["coalitions"]
    linked = {a for a, decision in cluster.decisions().items() if decision["status"] == "linked"}
    assert linked == {member["account"] for member in coalition["members"]}
    assert linked == {f"thief-{number}" for number in range(15)}
    assert "linked" in ringfence("alerts", "--kind", "linked", *cluster.flags).stdout
    for topic, name in ((cluster.topics.alerts, "alert"), (cluster.topics.decisions, "decision")):
        schema = json.loads((FOLDER / f"{name}.v1.json").read_text())
        for value in cluster.values(topic):
            jsonschema.validate(json.loads(value), schema)

    other = ringfence(*publish(cluster, log))  # which learns a profile of its own
    assert other.returncode == 2
    assert "different profile" in other.stderr


def test_kserve_logger_events_are_charged_to_the_caller_in_their_metadata(
    cluster, worker, tmp_path
):
    flags = "--kserve", "--model", "iris", "--reference", cluster.profile_file, "--port", 0
    command = [*RINGFENCE, *map(str, publish(cluster, *flags, "--data-dir", tmp_path))]
    rows = ordinary(np.random.default_rng(4), 3)
    v1 = json.dumps({"instances": rows.tolist(), "extra": 1}).encode()
    tensor = {"name": "x", "datatype": "FP32", "shape": rows.shape, "data": rows.tolist()}
    v2 = json.dumps({"inputs": [tensor], "parameters": {"unheard_of": True}}).encode()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as receiver:
        try:
            url = json.loads(receiver.stdout.readline())["url"]

            def post(body, account="logged", kind="request"):
                headers = {
                    "Ce-Id": "chosen by the client",
                    "Ce-Type": f"org.kubeflow.serving.inference.{kind}",
                    "Ce-Metadata": json.dumps(account and {"X-Account-Id": [account]}),
                }
                return requests.post(url, body, headers=headers)

            assert [post(body).status_code for body in (v1, v2, gzip.compress(v1))] == [200] * 3
            assert post(b'{"predictions": [[0.5]]}', kind="response").status_code == 200
            assert "X-Account-Id" in post(v1, account=None).json()["error"]
            for broken in (b"", b"{}", b'{"instances": [[1]]}', b'{"inputs": [{"name": 1}]}'):
                assert post(broken).status_code == 400
        finally:
            receiver.terminate()
    assert receiver.returncode == 0
    until(lambda: cluster.charged()["logged"] == 9, "the rows are charged")


def test_a_topic_that_could_lose_state_is_refused(broker, tmp_path):
    with closing(Cluster(tmp_path, broker)) as cluster:
        with closing(kafka.KafkaAdminClient(**cluster.kafka.client_options())) as admin:
            admin.create_topics([cluster.topics.ledger], wait_for_metadata=True)
        done = ringfence("worker", *cluster.flags, "--data-dir", tmp_path, "--admin-port", 0)
    assert done.returncode == 2
    assert "needs retention.ms=-1" in done.stderr


def test_everything_works_over_tls_and_sasl(broker, database, tmp_path):
    own = broker.credentials
    secure = [
        *("--kafka", broker.secure_address, "--kafka-ca-file", own.ca_file),
        *("--kafka-cert-file", own.cert_file, "--kafka-key-file", own.key_file),
        *("--kafka-user", own.user, "--kafka-password", own.password),
    ]
    with closing(Cluster(tmp_path, broker, database)) as cluster:
        cluster.flags += secure
        history = f"{database.secure_url}/{cluster.prefix}", database.credentials.ca_file
        cluster.add_worker("--clickhouse", history[0], "--clickhouse-ca-file", history[1])
        cluster.wait_for_agents()
        cluster.start_sidecar("a", "--kafka-mechanism", "PLAIN")
        clients = Clients(cluster)
        assert clients.ask("a", "one", ordinary(clients.rng, 40)) == 200
        assert clients.audit() == {"one": 40}
        cluster.command("link", "one", "two")
        assert "linked" in ringfence("alerts", *cluster.flags).stdout
        for wrong in (("--kafka-password", "wrong"), ("--kafka-ca-file", history[1])):
            refused = ringfence("alerts", *cluster.flags, *wrong)
            assert refused.returncode == 2
            assert refused.stderr.startswith("ringfence: cannot use Kafka")
