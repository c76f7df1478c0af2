"""Feeds the coordinator's records to the history, apart from everything that enforces."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn

from ringfence_schemas.records import Record
from ringfence_streams.clients import new_member, running
from ringfence_streams.parts import Joiner
from ringfence_streams.settings import KafkaSettings, WorkerSettings
from ringfence_streams.topics import CHECKPOINT, Topics

GATHER_SECONDS = 1.0  # ClickHouse wants few, large inserts
BACKLOG_BYTES = 2**20


async def feed_history(
    kafka: KafkaSettings,
    worker: WorkerSettings,
    write: Callable[[Sequence[Record]], Awaitable[None]],
) -> NoReturn:
    """`write` must ignore what it has stored before."""
    topics = Topics(kafka.kafka_prefix)
    consumer = new_member(kafka, topics.history_group, worker.failover_seconds)
    consumer.subscribe([topics.records])
    joiner = Joiner()
    async with running(consumer):
        while True:
            for partition, messages in (await consumer.getmany(timeout_ms=60_000)).items():
                kept = (message for message in messages if not joiner.is_orphan(message))
                values = [(m.offset, value) for m in kept if (value := joiner.add(m))]
                if values:
                    await write([Record.from_bytes(value) for _, value in values])
                    await consumer.commit({partition: (values[-1][0] + 1, CHECKPOINT)})
                if sum(len(message.value) for message in messages) < BACKLOG_BYTES:
                    await asyncio.sleep(GATHER_SECONDS)
