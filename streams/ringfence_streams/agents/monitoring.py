"""The agents that keep the sketches and answer the coordinator's surveys."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition

from ringfence.engine import answer
from ringfence.monitor.monitor import measure
from ringfence.monitor.sketch import Sketch
from ringfence.monitor.space import Space
from ringfence.profile import Profile, id_of
from ringfence_schemas.events import Batch, Event, Survey
from ringfence_streams.agents.app import App
from ringfence_streams.agents.cursor import Cursor
from ringfence_streams.agents.homework import Homework, Partial, Question, partition_of
from ringfence_streams.agents.role import Role
from ringfence_streams.agents.shelves import Shelves
from ringfence_streams.agents.table import SketchTable
from ringfence_streams.clients import close, commit, fence, send_all
from ringfence_streams.parts import Joiner, Message, Received, split

ORIGIN = "monitor"
FENCE = b"fence"
RECENT_ROWS = 250_000  # a partition holds in memory before it checkpoints
SPACES_KEPT = 64
QUESTIONS_KEPT = 1024  # half answered; a survey that is lost is asked again


class Monitoring(Role):
    def __init__(self, app: App) -> None:
        super().__init__(app, app.names.lessons)
        changelog = app.topic(app.names.sketches, partitions=app.partitions, acks=False)
        table = SketchTable(app, name="sketches", changelog_topic=changelog)
        table.before_recovery, table.on_restored = self._fence, self._restored
        self.table = app.tables.add(table)
        self.spaces: dict[str, Space] = {}
        self._producers: dict[int, AIOKafkaProducer] = {}
        self._fences: dict[int, int] = {}
        self.add_agent(app.names.partials, self._gather, acks=True)

    async def claim(self, partition: int) -> Keeper:
        return Keeper(self, partition, self._producers.pop(partition))

    async def load_spaces(self, profiles: Iterable[str]) -> None:
        wanted, partition = set(profiles), TopicPartition(self.app.names.profiles, 0)
        if len(self.spaces) > SPACES_KEPT and wanted - self.spaces.keys():
            self.spaces = {name: self.spaces[name] for name in wanted & self.spaces.keys()}
        # A transaction may show on one topic a moment before it shows on another.
        while missing := wanted - self.spaces.keys():
            joiner = Joiner()
            async for messages in self.reader.read(partition, 0, await self.reader.end(partition)):
                for value in filter(None, map(joiner.add, messages)):
                    if (name := id_of(value)) in missing:
                        self.spaces[name] = Profile.from_bytes(value).space
            await asyncio.sleep(0.05)

    def measurement(self, survey: Survey, sketches: Mapping[str, Sketch], ts: float) -> Event:
        found = [measure(self.spaces[name], sketches[name], survey.plan) for name in sketches]
        self.counts["surveys"] += 1
        return answer(survey, found, ts)

    def as_messages(self, measurements: list[Event]) -> list[Message]:
        batch = Batch(ORIGIN, measurements)
        return split(self.app.names.queries, batch.to_bytes()) if measurements else []

    async def _fence(self, partitions: set[int]) -> None:
        """Stop the changelogs from growing, and end each with a record for Faust to wait for."""
        async with self.turn():
            self.own(None)
            self._fences = {}
            await self.drop_shares()
            while self._producers:
                await close(self._producers.popitem()[1])
            for partition in partitions:
                name = f"{self.app.names.monitor_group}-{partition}"
                self._producers[partition] = await fence(self.app.kafka, name)
            marks = [Message(self.app.names.sketches, b"", FENCE, p) for p in partitions]
            offsets = await send_all(self.app.sender, marks)
            self._fences = dict(zip(partitions, offsets, strict=True))
            if not partitions:
                self.own(partitions)

    def _restored(self, messages: int) -> None:
        self.counts["recovered"] += messages
        changelog = self.app.names.sketches
        if self._fences and all(
            self.table.persisted_offset(TopicPartition(changelog, partition)) == offset
            for partition, offset in self._fences.items()
        ):
            self.own(set(self._fences))

    async def _gather(self, stream: Any) -> None:
        """Add up the partial sketches of a group whose accounts lie in several partitions."""
        waiting: dict[tuple[int, Survey], dict[int, Partial]] = {}
        async for value in stream:
            partial = Partial.from_bytes(value)
            survey, key = partial.question.survey, (partial.revision, partial.question.survey)
            waiting.setdefault(key, {})[partial.partition] = partial
            if len(waiting[key]) < partial.question.asked:
                for stale in list(islice(waiting, max(0, len(waiting) - QUESTIONS_KEPT))):
                    del waiting[stale]
                continue
            parts: dict[str, list[Sketch]] = {}
            for each in waiting.pop(key).values():
                for profile, data in each.sketches.items():
                    parts.setdefault(profile, []).append(Sketch.from_bytes(data))
            sketches = {profile: Sketch.total(found) for profile, found in parts.items()}
            async with self.turn():
                await self.load_spaces(sketches)
                result = self.measurement(survey, sketches, partial.ts)
            await send_all(self.app.sender, self.as_messages([result]))


class Keeper:
    """Holds one partition of the table."""

    def __init__(self, role: Monitoring, partition: int, producer: AIOKafkaProducer) -> None:
        self._role, self._partition, self._producer = role, partition, producer
        self._store, self._topics = role.table.data, role.app.names
        self._shelves, self._joiner = Shelves(self._store, partition), Joiner()
        self._saved, self._saved_at = self._shelves.position, time.monotonic()
        lessons = TopicPartition(role.topic, partition)
        self.cursor = Cursor(role.reader, lessons, self._saved, transactional=True)

    async def take(self, messages: list[Received]) -> None:
        role, measurements, partials = self._role, [], []
        for message in messages:
            if (value := self._joiner.add(message)) is None:
                continue
            homework = Homework.from_bytes(value)
            await role.load_spaces(profile for _, _, profile in homework.shelves)
            self._shelves.learn(homework, role.spaces)
            self._shelves.position = message.offset + 1
            role.counts["queries"] += sum(len(rows.accounts) for rows in homework.rows)
            for question in homework.questions:
                sketches = self._shelves.sketches(question.survey)
                survey = msgspec.structs.replace(question.survey, accounts=())
                if question.asked == 1:
                    measurements.append(role.measurement(survey, sketches, homework.ts))
                else:
                    partials.append(
                        self._partial(homework, Question(survey, question.asked), sketches)
                    )
        await send_all(role.app.sender, role.as_messages(measurements) + partials)

    async def checkpoint(self, now: bool = False) -> None:
        shelves, position = self._shelves, self._shelves.position
        overdue = time.monotonic() - self._saved_at > self._role.app.worker.checkpoint_seconds
        deleting = shelves.deleting
        if position == self._saved or not (
            now or overdue or deleting or shelves.recent_rows > RECENT_ROWS
        ):
            return
        offsets = await commit(
            self._producer,
            self._store_changes(),
            self._topics.monitor_group,
            lambda _: {self.cursor.partition: position},
        )
        self._store.mark(self._partition, offsets[-1])
        if deleting:
            await self._store.purge(self._partition)
        self._saved, self._saved_at = position, time.monotonic()
        self._role.counts["checkpoints"] += 1

    async def close(self) -> None:
        await close(self._producer)

    def _store_changes(self) -> Iterator[Message]:
        for changes in self._shelves.drain():
            self._store.write(self._partition, changes)
            for key, value in changes.items():
                yield Message(self._topics.sketches, value, key, self._partition)

    def _partial(
        self, homework: Homework, question: Question, sketches: Mapping[str, Sketch]
    ) -> Message:
        stored = {profile: sketch.to_bytes() for profile, sketch in sketches.items()}
        partial = Partial(homework.revision, homework.ts, question, self._partition, stored)
        home = partition_of(question.survey.group, self._role.app.partitions)
        return Message(self._topics.partials, partial.to_bytes(), None, home)
