"""The few ways in which Ringfence writes and reads Kafka, on aiokafka."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.errors import KafkaError

from ringfence_streams.parts import Message, Received
from ringfence_streams.settings import KafkaSettings
from ringfence_streams.topics import CHECKPOINT

OUTAGES = (KafkaError, OSError)  # a timeout is an OSError too
FETCH_BYTES = 2 * 2**20
CLOSE_SECONDS = 2
RETRY_SECONDS = 1.0

log = logging.getLogger(__name__)


def hush(*loggers: str) -> None:
    """The libraries log every retry, ten times a second. `persist` says it once."""
    if not log.isEnabledFor(logging.DEBUG):
        for name in ("aiokafka", "kafka", "faust", "mode", *loggers):
            logging.getLogger(name).setLevel(logging.CRITICAL)


async def persist[T](
    attempt: Callable[[], Awaitable[T]], errors: tuple[type[Exception], ...] = OUTAGES
) -> T:
    """Try until it works, and report each new kind of outage once."""
    reported = ""
    while True:
        try:
            return await attempt()
        except errors as error:
            if (problem := str(error) or "Kafka does not answer") != reported:
                reported = problem
                log.warning("%s; trying again until it works", problem)
        await asyncio.sleep(RETRY_SECONDS)


def new_producer(settings: KafkaSettings, transactional_id: str | None = None) -> AIOKafkaProducer:
    return AIOKafkaProducer(
        enable_idempotence=True,
        transactional_id=transactional_id,
        transaction_timeout_ms=300_000,
        max_batch_size=512 * 2**10,
        **settings.client_options(),
    )


def new_consumer(settings: KafkaSettings, **options: Any) -> AIOKafkaConsumer:
    """It sees nothing of a transaction that was not committed."""
    return AIOKafkaConsumer(
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        max_partition_fetch_bytes=FETCH_BYTES,
        **options,
        **settings.client_options(),
    )


def new_member(
    settings: KafkaSettings, group: str, failover_seconds: float, **options: Any
) -> AIOKafkaConsumer:
    session_ms = int(1000 * failover_seconds)
    return new_consumer(
        settings,
        group_id=group,
        session_timeout_ms=session_ms,
        heartbeat_interval_ms=session_ms // 10,
        rebalance_timeout_ms=3 * session_ms,
        max_poll_interval_ms=3_600_000,  # the worker's liveness check watches for stalls
        **options,
    )


async def fence(settings: KafkaSettings, name: str) -> AIOKafkaProducer:
    """Become the only writer called `name`. Its last transaction is settled when this returns."""
    producer = new_producer(settings, name)
    await producer.start()
    return producer


async def close(client: AIOKafkaProducer | AIOKafkaConsumer) -> None:
    """A client whose broker is away would wait for it to come back."""
    stopping = asyncio.ensure_future(client.stop())
    await asyncio.wait([stopping], timeout=CLOSE_SECONDS)
    if stopping.done():
        with suppress(*OUTAGES, asyncio.CancelledError):
            stopping.result()


@asynccontextmanager
async def running(client: Any) -> AsyncIterator[Any]:
    try:
        await client.start()
        yield client
    finally:
        await close(client)


async def send_all(producer: AIOKafkaProducer, messages: Iterable[Message]) -> list[int]:
    """Returns their offsets once every one is acknowledged."""
    receipts = [
        await producer.send(topic, value, key, partition, headers=list(headers))
        for topic, value, key, partition, headers in messages
    ]
    return [written.offset for written in await asyncio.gather(*receipts)]


async def commit(
    producer: AIOKafkaProducer,
    messages: Iterable[Message],
    group: str = "",
    checkpoint: Callable[[list[int]], dict[TopicPartition, int]] | None = None,
) -> list[int]:
    """Write all of `messages` or none. After an error, the producer is of no further use.

    `checkpoint` turns their offsets into `group`'s, behind which topics may be trimmed.
    """
    await producer.begin_transaction()
    offsets = await send_all(producer, messages)
    if checkpoint:
        marked = {partition: (at, CHECKPOINT) for partition, at in checkpoint(offsets).items()}
        await producer.send_offsets_to_transaction(marked, group)
    await producer.commit_transaction()
    return offsets


class Reader:
    """Reads stretches of partitions, outside any consumer group."""

    def __init__(self, settings: KafkaSettings) -> None:
        self.consumer = new_consumer(settings, fetch_max_wait_ms=50)
        self._place: tuple[TopicPartition, int] | None = None

    async def end(self, partition: TopicPartition) -> int:
        return (await self.consumer.end_offsets([partition]))[partition]

    async def read(
        self, partition: TopicPartition, start: int, end: int
    ) -> AsyncIterator[list[Received]]:
        """From `start`, or the oldest message if that is later, up to but without `end`."""
        try:
            while start < end:
                if (partition, start) != self._place:  # as after a read within this one
                    self.consumer.assign([partition])
                    self.consumer.seek(partition, start)
                found = (await self.consumer.getmany(timeout_ms=100)).get(partition, ())
                start = await self.consumer.position(partition)
                self._place = partition, start
                if messages := [message for message in found if message.offset < end]:
                    yield messages
        finally:
            self._place = None
            self.consumer.unsubscribe()
