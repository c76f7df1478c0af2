"""Carries a replica's events to Kafka, and the coordinator's updates back."""

import asyncio
import logging
from collections.abc import Callable
from typing import NoReturn

from aiokafka import TopicPartition

from ringfence_schemas.errors import InputError
from ringfence_schemas.link import Spool
from ringfence_schemas.updates import Update
from ringfence_streams.admin import create_topics
from ringfence_streams.clients import hush, new_consumer, new_producer, persist, running, send_all
from ringfence_streams.parts import PART_BYTES, Joiner, split
from ringfence_streams.settings import KafkaSettings
from ringfence_streams.topics import Topics

GATHER_SECONDS = 0.02  # between sends, so that a busy replica pays for few messages
SEND_SECONDS = 30  # aiokafka would wait for ever, and in silence

log = logging.getLogger(__name__)


class KafkaLink:
    def __init__(self, settings: KafkaSettings) -> None:
        settings.client_options()  # a bad certificate file is refused now, not retried
        hush()
        self._settings = settings
        self._topics = Topics(settings.kafka_prefix)
        self._leases = TopicPartition(self._topics.leases, 0)
        self._position = 0
        self._joiner = Joiner()

    async def run(self, spool: Spool, deliver: Callable[[Update], None]) -> None:
        """Send events in order and deliver updates in order, through outages, until cancelled."""
        # The answer to this boot's Register must come after the position, so that is fixed first.
        await persist(self._find_position)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(persist(lambda: self._receive(deliver)))
                tasks.create_task(persist(lambda: self._send(spool)))
        except* InputError as errors:
            raise errors.exceptions[0] from None

    async def _find_position(self) -> None:
        names = self._topics.queries, self._topics.leases
        await asyncio.to_thread(create_topics, self._settings, names)
        async with running(new_consumer(self._settings)) as consumer:
            self._position = (await consumer.end_offsets([self._leases]))[self._leases]

    async def _send(self, spool: Spool) -> NoReturn:
        # One batch at a time: were a later one to land first, the earlier would count as a repeat.
        async with running(new_producer(self._settings)) as producer:
            sent = spool.released
            while True:
                batch = await spool.read(sent, PART_BYTES)
                value = batch.to_bytes()
                async with asyncio.timeout(SEND_SECONDS):
                    await send_all(producer, split(self._topics.queries, value))
                sent = batch.events[-1].seq
                spool.release(sent)
                if len(value) < PART_BYTES / 2:
                    await asyncio.sleep(GATHER_SECONDS)

    async def _receive(self, deliver: Callable[[Update], None]) -> None:
        async with running(new_consumer(self._settings)) as consumer:
            consumer.assign([self._leases])
            consumer.seek(self._leases, self._position)
            async for message in consumer:
                self._position = message.offset + 1
                try:
                    value = self._joiner.add(message)
                    update = None if value is None else Update.from_bytes(value)
                except InputError as error:
                    log.warning("skipped a message on %s: %s", self._topics.leases, error)
                    continue
                if update:
                    deliver(update)
