"""A Faust app that reads only committed transactions and leaves topics and offsets to us."""

from typing import Any, NoReturn

import faust
from aiokafka import AIOKafkaConsumer
from faust.transport.drivers import aiokafka as driver

from ringfence_streams.clients import new_member, new_producer
from ringfence_streams.supervision import Job
from ringfence_streams.topics import Topics

QUEUED_MESSAGES = 256


class _ConsumerThread(driver.AIOKafkaConsumerThread):  # type: ignore[misc]
    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        """Faust ties `read_committed` to its own `exactly_once`, which swallows fencing errors."""
        app = self.app
        return new_member(
            app.kafka,
            app.conf.id,
            app.worker.failover_seconds,
            partition_assignment_strategy=[app.assignor],
        )


class _Consumer(driver.Consumer):  # type: ignore[misc]
    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Faust would report every idle partition as a fault."""


class _Transport(driver.Transport):  # type: ignore[misc]
    Consumer = _Consumer


class _Boot(faust.App.BootStrategy):  # type: ignore[misc]
    enable_kafka_producer = False


class App(faust.App):  # type: ignore[misc]
    BootStrategy = _Boot

    def __init__(self, job: Job) -> None:
        self.kafka, self.worker = job.kafka, job.worker
        self.partitions = job.worker.partitions
        self.names = names = Topics(job.kafka.kafka_prefix)
        self.sender = new_producer(job.kafka)  # for what needs no transaction
        super().__init__(
            names.coordinator_group if job.agent == "coordinator" else names.monitor_group,
            broker=[f"kafka://{broker}" for broker in job.kafka.brokers],
            datadir=job.folder,
            key_serializer="raw",
            value_serializer="raw",
            stream_buffer_maxsize=QUEUED_MESSAGES,
            stream_wait_empty=False,
            table_standby_replicas=0,
            topic_allow_declare=False,
            topic_disable_leader=True,
            web_enabled=False,
        )

    async def run(self) -> NoReturn:
        await self.start()
        await self._crashed.wait()
        raise self.crash_reason

    async def leave(self) -> None:
        """Hand the partitions over now, and not when the session runs out."""
        thread = self.consumer._thread
        await thread.call_thread(thread._ensure_consumer().stop)

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker, self)
