"""Writes records to the history, and waits out ClickHouse's outages."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from ringfence_schemas.records import Record
from ringfence_services.history.store import History
from ringfence_streams.clients import persist

CHECK_SECONDS = 5


class Scribe:
    def __init__(self, history: History) -> None:
        self._history = history
        self._migrated = False
        self.up = False
        self.requests = 0

    async def check(self) -> None:
        """Raises `InputError` if ClickHouse is there and refuses us."""
        with suppress(ConnectionError):
            await asyncio.to_thread(self._write, [])

    async def watch(self) -> NoReturn:
        """Keep `up` true to life on a worker that has no records to write."""
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            if not self.up:
                await self.write([])

    async def write(self, records: Sequence[Record]) -> None:
        # Whatever the trouble, the records stay in Kafka and enforcement goes on.
        await persist(lambda: asyncio.to_thread(self._write, records), (Exception,))
        self.requests += sum(len(record.requests) for record in records)

    def _write(self, records: Sequence[Record]) -> None:
        try:
            if not self._migrated:
                self._history.migrate()
            self._history.write(records)
        except Exception:
            self.up = self._migrated = False
            raise
        self.up = self._migrated = True
