"""The agent that runs the linker and the ledger: one fenced writer, one transaction a step."""

import importlib
import logging
import time
from collections import Counter
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition

from ringfence.coordinator import Coordinator
from ringfence.salvage import defuse, harmless
from ringfence.step import Step
from ringfence_streams.agents.app import App
from ringfence_streams.agents.cursor import Cursor
from ringfence_streams.agents.ledger_log import Cut, State, digest_of, entry, recover
from ringfence_streams.agents.outputs import dead_letter, messages_of
from ringfence_streams.agents.role import Role
from ringfence_streams.clients import Reader, close, commit, fence
from ringfence_streams.parts import Message, Received

SNAPSHOT_SHARE = 0.02  # of the time, at most; a large ledger is saved less often

log = logging.getLogger(__name__)


class Coordinating(Role):
    def __init__(self, app: App) -> None:
        super().__init__(app, app.names.queries)
        importlib.import_module("networkx")  # now, and not while the first ring is being linked
        app.on_partitions_assigned.connect(self._assigned)

    async def claim(self, partition: int) -> Writer:
        return await claim_ledger(self.app, self.reader, self.counts)

    async def _assigned(self, _app: App, assigned: Any, **_signal: object) -> None:
        self.own({partition.partition for partition in assigned})


async def claim_ledger(app: App, reader: Reader, counts: Counter[str]) -> Writer:
    producer = await fence(app.kafka, app.names.coordinator_group)
    state = await recover(reader, app.names, counts)
    log.info("coordinating from offset %d", state.position)
    return Writer(app, reader, counts, producer, state)


class Writer:
    def __init__(
        self,
        app: App,
        reader: Reader,
        counts: Counter[str],
        producer: AIOKafkaProducer,
        state: State,
    ) -> None:
        self._topics, self._partitions = app.names, app.partitions
        self._reader, self._counts, self._producer, self._state = reader, counts, producer, state
        self.cursor = Cursor(reader, TopicPartition(app.names.queries, 0), state.position)
        self._written = 0
        self._interval = app.worker.checkpoint_seconds
        self._due = time.monotonic() + self._interval

    async def take(self, messages: list[Received]) -> None:
        try:
            outputs = self._step(messages)
        except MemoryError:
            raise
        except Exception as error:
            # An event that breaks the core would break every restart too.
            log.exception("cannot handle offsets %d to %d", *_span(messages))
            self._state = await recover(self._reader, self._topics, self._counts, self._written)
            if len(messages) > 1:
                for message in messages:
                    await self.take([message])
                return
            outputs = self._salvage(messages[0], error)
        self._written = (await commit(self._producer, outputs))[-1] + 1  # the cut comes last
        self._counts["dead_letters"] += sum(m.topic == self._topics.dead_letters for m in outputs)

    async def checkpoint(self, now: bool = False) -> None:
        if not self._state.unsaved_steps or (time.monotonic() < self._due and not now):
            return
        began = time.process_time()
        position, topics = self._state.position, self._topics
        await commit(
            self._producer,
            entry(topics, self._state.snapshot()),
            topics.coordinator_group,
            lambda offsets: {
                self.cursor.partition: position,
                TopicPartition(topics.ledger, 0): offsets[0],
            },
        )
        cost = time.process_time() - began
        self._due = time.monotonic() + max(self._interval, cost / SNAPSHOT_SHARE)
        self._counts["checkpoints"] += 1

    async def close(self) -> None:
        await close(self._producer)

    def _step(self, messages: list[Received]) -> list[Message]:
        state, (first, last) = self._state, _span(messages)
        batches, letters = state.read(messages)
        step = state.coordinator.handle(batches)
        self._counts["queries"] += sum(len(lesson.queries) for lesson in step.lessons)
        return letters + self._outputs(step, state.coordinator, Cut(first, last + 1))

    def _salvage(self, message: Received, error: Exception) -> list[Message]:
        """Charge its requests without studying them, and leave out what still breaks the core."""
        batches, _ = self._state.read([message])
        before = self._state.coordinator.snapshot()

        def outputs(coordinator: Coordinator, kept: list[int]) -> list[Message]:
            step = coordinator.handle(defuse(batches, kept, coordinator.now))
            step.rejected.clear()  # each request now lacks its rows; one letter says so for all
            return self._outputs(step, coordinator, Cut(message.offset, message.offset + 1, kept))

        count = sum(len(batch.events) for batch in batches)
        kept = harmless(range(count), lambda kept: outputs(Coordinator.restore(before), kept))
        reason = f"{len(kept)} of its {count} events count, but none was studied: {error!r}"
        letter = dead_letter(self._topics, message.offset, reason, message.value)
        return [letter, *outputs(self._state.coordinator, kept)]

    def _outputs(self, step: Step, coordinator: Coordinator, cut: Cut) -> list[Message]:
        cut.digest = digest_of(step)
        outputs = messages_of(step, coordinator, self._topics, self._partitions, cut.end - 1)
        return [*outputs, *entry(self._topics, cut)]


def _span(messages: list[Received]) -> tuple[int, int]:
    return messages[0].offset, messages[-1].offset
