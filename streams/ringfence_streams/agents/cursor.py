"""Turns what Faust delivers into each message of a partition, once and in order.

Around a rebalance Faust repeats some messages and drops others. So the position is kept with the
state that it belongs to, repeats are skipped, and gaps are read from the broker.
"""

from collections.abc import AsyncIterator, Iterable

from aiokafka import TopicPartition

from ringfence_streams.clients import Reader
from ringfence_streams.parts import Received, place_of


class Cursor:
    def __init__(
        self, reader: Reader, partition: TopicPartition, position: int, transactional: bool = False
    ) -> None:
        """In a `transactional` partition, each value is followed by one commit marker."""
        self.partition, self.position = partition, position
        self._reader, self._transactional = reader, transactional
        self._last_seen = position

    def behind(self, end: int) -> int:
        return max(0, end - self.position - self._transactional)

    def idle(self) -> bool:
        """Whether it has stood still since this was last asked."""
        before, self._last_seen = self._last_seen, self.position
        return before == self.position

    async def follow(self, delivered: Iterable[Received]) -> AsyncIterator[list[Received]]:
        run: list[Received] = []
        for message in delivered:
            marker = self._transactional and place_of(message)[1] == 0
            if message.offset > self.position + marker:
                if run:
                    yield run
                    run = []
                async for missed in self.catch_up(message.offset):
                    yield missed
            if message.offset >= self.position:
                run.append(message)
                self.position = message.offset + 1
        if run:
            yield run

    async def catch_up(self, end: int) -> AsyncIterator[list[Received]]:
        async for messages in self._reader.read(self.partition, self.position, end):
            self.position = messages[-1].offset + 1
            yield messages
        self.position = max(self.position, end)
