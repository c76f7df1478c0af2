"""The ledger's writer on a real broker, driven step by step."""

import asyncio
from collections import Counter
from contextlib import closing
from types import SimpleNamespace

import kafka
import pytest
from aiokafka.errors import KafkaError

from ringfence.collusion.linker import Linker
from ringfence.coordinator import Coordinator
from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Batch, LeaseRequest, Register, Request
from ringfence_schemas.policy import Policy
from ringfence_schemas.records import Record
from ringfence_schemas.updates import Update
from ringfence_streams import parts
from ringfence_streams.admin import connect, create_topics
from ringfence_streams.agents.coordinating import claim_ledger
from ringfence_streams.settings import WorkerSettings
from tests.support.cluster import Cluster, profile

pytestmark = pytest.mark.cluster


@pytest.fixture
def cluster(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 5000)  # so the profile and snapshots come in parts
    with closing(Cluster(tmp_path, broker)) as cluster:
        create_topics(cluster.kafka, cluster.topics.layouts)
        stored = profile().to_bytes()
        events = [Register(seq=1, ts=1, model="m", profile=stored, key_id="", policy=Policy())]
        events += [
            LeaseRequest(seq=seq, ts=1, id=name, model="m", period=0, amount=10, pool="service")
            for seq, name in enumerate(["first", "second", "third"], 2)
        ]
        values = (Batch("replica", [event]).to_bytes() for event in events)
        cluster.send(m for value in values for m in parts.split(cluster.topics.queries, value))
        yield cluster


def drive(cluster, script):
    """`script` gets a way to claim the ledger, and the messages of the queries topic."""
    messages, writers = cluster.messages(cluster.topics.queries), []

    async def run(reader):
        app = SimpleNamespace(
            kafka=cluster.kafka, names=cluster.topics, worker=WorkerSettings(), partitions=1
        )

        async def claim():
            writers.append(await claim_ledger(app, reader, Counter()))
            return writers[-1]

        try:
            await script(claim, messages)
        finally:
            await asyncio.gather(*(writer.close() for writer in writers))

    cluster.with_reader(run)


def granted(cluster):
    updates = map(Update.from_bytes, cluster.values(cluster.topics.leases))
    leases = [lease.id for update in updates if not update.welcomed for lease in update.leases]
    (book,) = cluster.ledger().ledger.books()
    assert book.debited["service"] == 10 * len(leases)
    return leases


def test_a_writer_that_has_been_replaced_grants_nothing(cluster):
    async def script(claim, messages):
        old = await claim()
        await old.take(messages[:-2])
        new = await claim()
        with pytest.raises(KafkaError):
            await old.take(messages[-2:])
        assert new.cursor.position == messages[-2].offset
        await new.take(messages[-2:-1])

    drive(cluster, script)
    assert granted(cluster) == ["first", "second"]


def test_a_snapshot_may_fall_between_the_parts_of_a_value(cluster):
    async def script(claim, messages):
        for run in (messages[:1], messages[1:-1], messages[-1:]):
            writer = await claim()
            await writer.take(run)
            await writer.checkpoint(now=True)

    drive(cluster, script)
    assert granted(cluster) == ["first", "second", "third"]
    assert any(message.headers for message in cluster.messages(cluster.topics.ledger))


async def take_all(claim, messages):
    await (await claim()).take(messages)


def send_requests(cluster, *accounts):
    """In one message, two rows each."""
    coords, traits = (bytes(2 * size) for size in profile().row_bytes)
    rows = {"rows": 2, "coords": coords, "traits": traits, "off_support": bytes(2)}
    events = [
        Request(seq=seq, ts=1, id=name, model="m", account=name, profile=profile().id, **rows)
        for seq, name in enumerate(accounts, 5)
    ]
    cluster.send(parts.split(cluster.topics.queries, Batch("replica", events).to_bytes()))


def test_events_that_break_the_ledger_are_left_out_alone(cluster, monkeypatch):
    handle = Coordinator.handle

    def fragile(coordinator, batches):
        step = handle(coordinator, batches)
        if any(getattr(e, "id", "") in ("second", "bob") for b in batches for e in b.events):
            raise KeyError("a bug")
        return step

    monkeypatch.setattr(Coordinator, "handle", fragile)
    send_requests(cluster, "ann", "bob", "cat", "dan")
    drive(cluster, take_all)
    assert granted(cluster) == ["first", "third"]
    assert cluster.charged() == {"ann": 2, "cat": 2, "dan": 2}
    lease, requests = cluster.values(cluster.topics.dead_letters)
    assert b"0 of its 1 events" in lease and b"3 of its 4 events" in requests and b"a bug" in lease


def test_requests_that_break_the_linker_are_charged_and_recorded(cluster, monkeypatch):
    monkeypatch.setattr(Linker, "observe", lambda *_: 1 / 0)
    send_requests(cluster, "ann", "bob")
    drive(cluster, take_all)
    assert cluster.charged() == {"ann": 2, "bob": 2}
    records = map(Record.from_bytes, cluster.values(cluster.topics.records))
    assert [request.id for record in records for request in record.requests] == ["ann", "bob"]
    (letter,) = cluster.values(cluster.topics.dead_letters)
    assert b"ZeroDivisionError" in letter


def test_a_ledger_whose_events_were_deleted_is_not_guessed_at(cluster):
    drive(cluster, take_all)
    with connect(cluster.kafka) as admin:
        admin.delete_records({kafka.TopicPartition(cluster.topics.queries, 0): 1})
    with pytest.raises(InputError, match="has lost offsets"):
        cluster.ledger()
