"""What the two agents share: owning partitions, working through them, and showing progress."""

import asyncio
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Protocol

from aiokafka import TopicPartition

from ringfence_streams.agents.app import App
from ringfence_streams.agents.cursor import Cursor
from ringfence_streams.clients import FETCH_BYTES, Reader
from ringfence_streams.parts import Received

STEP_SECONDS = 0.05  # least time between small steps, which lets a busy stream form batches
TEND_SECONDS = 1.0


class Share(Protocol):
    """The state of one partition, from when a worker has claimed it."""

    cursor: Cursor

    async def take(self, messages: list[Received]) -> None:
        """Handle the next messages of the partition."""

    async def checkpoint(self, now: bool = False) -> None:
        """Store the state in Kafka, if that is due or wanted `now`."""

    async def close(self) -> None:
        """Let go, without a checkpoint."""


class Role:
    """Any error ends the process, and the next one rebuilds the state from Kafka."""

    def __init__(self, app: App, topic: str) -> None:
        self.app, self.topic = app, topic
        self.reader = Reader(app.kafka)
        self.counts: Counter[str] = Counter()
        self.shares: dict[int, Share] = {}
        self.failures: asyncio.Queue[BaseException] = asyncio.Queue()
        self._owned: set[int] | None = None  # None while the group settles
        self._ends: dict[int, int] = {}
        self._lock = asyncio.Lock()
        self._wake = asyncio.Event()
        self.add_agent(topic, self._consume, acks=False)

    async def claim(self, partition: int) -> Share:
        raise NotImplementedError

    def add_agent(self, topic: str, agent: Any, acks: bool) -> None:
        @self.app.agent(self.app.topic(topic, acks=acks), name=topic)  # type: ignore[untyped-decorator]
        async def fatal(stream: Any) -> None:
            try:
                await agent(stream)
            except Exception as error:  # Faust would acknowledge the message and go on
                self.failures.put_nowait(error)
                await asyncio.Future()

    def own(self, partitions: set[int] | None) -> None:
        self._owned = partitions
        self._wake.set()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Sole use of the shares. After an error nobody gets a turn: they may be half changed."""
        await self._lock.acquire()
        try:
            yield
        except BaseException as error:
            self.failures.put_nowait(error)
            raise
        self._lock.release()

    async def lag(self) -> int:
        """Messages that wait for this agent, and at least 1 while it is not ready for them."""
        partitions = [TopicPartition(self.topic, number) for number in self._owned or {0}]
        ends = await self.reader.consumer.end_offsets(partitions)
        self._ends = {partition.partition: end for partition, end in ends.items()}
        if self._owned != self.shares.keys() or self.app.rebalancing:
            return 1
        return sum(share.cursor.behind(self._ends.get(n, 0)) for n, share in self.shares.items())

    async def tend(self) -> None:
        """Claim and give up partitions, checkpoint, and fetch what Faust has failed to deliver."""
        while True:
            due = self._ends
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), TEND_SECONDS)
            self._wake.clear()
            async with self.turn():
                await self._settle()
                for number, share in self.shares.items():
                    if share.cursor.idle() and share.cursor.behind(due.get(number, 0)):
                        await self._work(share, share.cursor.catch_up(due[number]))
                    await share.checkpoint()

    async def finish(self) -> None:
        async with self.turn():
            self._owned = None
            for share in self.shares.values():
                await share.checkpoint(now=True)
            await self.drop_shares()

    async def drop_shares(self) -> None:
        while self.shares:
            await self.shares.popitem()[1].close()

    async def _consume(self, stream: Any) -> None:
        delivered: defaultdict[int, list[Received]] = defaultdict(list)
        size = 0
        async for event in stream.events():
            delivered[event.message.partition].append(event.message)
            size += len(event.message.value or b"")
            if size < FETCH_BYTES and not stream.channel.queue.empty():
                continue
            began = time.monotonic()
            async with self.turn():
                await self._settle()
                for number, share in self.shares.items():
                    await self._work(share, share.cursor.follow(delivered[number]))
            if size < FETCH_BYTES:
                await asyncio.sleep(began + STEP_SECONDS - time.monotonic())
            delivered.clear()
            size = 0

    async def _settle(self) -> None:
        if (owned := self._owned) is not None:
            for number in self.shares.keys() - owned:
                await self.shares.pop(number).close()
            for number in owned - self.shares.keys():
                self.shares[number] = await self.claim(number)

    async def _work(self, share: Share, runs: AsyncIterator[list[Received]]) -> None:
        async for messages in runs:
            await share.take(messages)
            await share.checkpoint()
            self.counts["messages"] += len(messages)
