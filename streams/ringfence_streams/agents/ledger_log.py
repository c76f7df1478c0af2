"""The coordinator's own topic: snapshots, and where the stream was cut into steps after them.

A snapshot, and the same cuts of the same events, give back exactly the state from which every
committed output came.
"""

import logging
import zlib
from collections import Counter, deque
from collections.abc import AsyncIterator

import msgspec
from aiokafka import TopicPartition

from ringfence.coordinator import Coordinator
from ringfence.salvage import defuse
from ringfence.step import Step
from ringfence_schemas import codec
from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Batch
from ringfence_streams.agents.outputs import dead_letter
from ringfence_streams.clients import Reader
from ringfence_streams.parts import Joiner, Message, Received, split
from ringfence_streams.topics import Topics

FORMAT, VERSION = "ledger entry", 1

log = logging.getLogger(__name__)


class Snapshot(msgspec.Struct, tag=True):
    position: int  # the first offset of the queries that it does not include
    joiner: Joiner
    coordinator: bytes


class Cut(msgspec.Struct, tag=True):
    start: int
    end: int
    kept: list[int] | None = None  # of a message that broke the core: the events that count
    digest: int = 0


class _Entry(msgspec.Struct, array_like=True):
    body: Snapshot | Cut


def entry(topics: Topics, body: Snapshot | Cut) -> list[Message]:
    return split(topics.ledger, codec.pack(FORMAT, VERSION, _Entry(body)))


def digest_of(step: Step) -> int:
    """Of its leases and links, which a replay must repeat."""
    promises = [(update.revision, update.leases, update.groups) for update in step.updates]
    return zlib.crc32(msgspec.msgpack.encode(promises, order="deterministic"))


class State:
    """The coordinator, and how far it has read."""

    def __init__(self, topics: Topics, snapshot: Snapshot | None) -> None:
        self._topics = topics
        self.position = snapshot.position if snapshot else 0
        self.joiner = snapshot.joiner if snapshot else Joiner()
        self.coordinator = Coordinator.restore(snapshot.coordinator) if snapshot else Coordinator()
        self.unsaved_steps = 0

    def read(self, messages: list[Received]) -> tuple[list[Batch], list[Message]]:
        """The batches in `messages`, and a dead letter for whatever is not one."""
        batches, letters = [], []
        for message in messages:
            value = message.value
            try:
                if (value := self.joiner.add(message)) is not None:
                    batches.append(Batch.from_bytes(value))
            except InputError as error:
                letters.append(dead_letter(self._topics, message.offset, error, value))
        self.position = messages[-1].offset + 1
        self.unsaved_steps += 1
        return batches, letters

    def snapshot(self) -> Snapshot:
        self.unsaved_steps = 0
        return Snapshot(self.position, self.joiner, self.coordinator.snapshot())


async def recover(reader: Reader, topics: Topics, counts: Counter[str], written: int = 0) -> State:
    """Call only after fencing, so that the log can no longer grow.

    A commit becomes readable a moment after it returns, so a writer says how far it has `written`.
    """
    partition = TopicPartition(topics.ledger, 0)
    end = max(written, await reader.end(partition))
    snapshot, cuts = await _read_log(reader.read(partition, 0, end), counts)
    state = State(topics, snapshot)
    queries = TopicPartition(topics.queries, 0)
    if await reader.end(queries) < state.position:
        raise InputError(f"{topics.queries} is shorter than the ledger has read: was it deleted?")
    if not cuts:
        return state
    run: list[Received] = []
    async for messages in reader.read(queries, cuts[0].start, cuts[-1].end):
        for message in messages:
            if message.offset >= cuts[0].start:
                run.append(message)
            if message.offset + 1 == cuts[0].end and run[0].offset == cuts[0].start:
                _replay(state, cuts.popleft(), run, counts)
                run = []
    if cuts:
        raise InputError(
            f"{topics.queries} has lost offsets {cuts[0].start} to {cuts[0].end - 1}, "
            "without which the ledger cannot be rebuilt"
        )
    return state


async def _read_log(
    runs: AsyncIterator[list[Received]], counts: Counter[str]
) -> tuple[Snapshot | None, deque[Cut]]:
    """A broker that crashes may bring back trimmed messages, from the middle of an old snapshot."""
    snapshot, cuts, joiner, broken = None, deque[Cut](), Joiner(), None
    async for messages in runs:
        counts["recovered"] += len(messages)
        for message in messages:
            if joiner.is_orphan(message):
                broken = message.offset
            elif (value := joiner.add(message)) is not None:
                body = codec.unpack(FORMAT, VERSION, value, _Entry).body
                if isinstance(body, Snapshot):
                    snapshot, broken = body, None
                    cuts.clear()
                else:
                    cuts.append(body)
    if broken is not None:
        raise InputError(f"the ledger's last snapshot, near offset {broken}, has lost a part")
    return snapshot, cuts


def _replay(state: State, cut: Cut, messages: list[Received], counts: Counter[str]) -> None:
    batches, _ = state.read(messages)
    counts["recovered"] += len(messages)
    if cut.kept is not None:
        batches = defuse(batches, cut.kept, state.coordinator.now)
    if digest_of(state.coordinator.handle(batches)) != cut.digest:
        counts["replay_mismatches"] += 1
        log.error("offsets %d to %d gave other results when replayed", cut.start, cut.end - 1)
