"""The child process: runs the engine and keeps the history in chDB."""

import asyncio
import json
import logging
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from ringfence.process import tune
from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Batch
from ringfence_schemas.records import Record
from ringfence_services.history.store import History
from ringfence_services.logs import configure_logs
from ringfence_services.sidecar.embedded import wire
from ringfence_services.sidecar.embedded.durable import DurableEngine
from ringfence_services.sidecar.frames import lock

HISTORY_SECONDS = 2.0

log = logging.getLogger("ringfence.coordinator")


class Historian:
    """Writes records in bulk, in a thread of its own."""

    def __init__(self, folder: Path, retention_days: float) -> None:
        self._folder, self._retention_days = folder, retention_days
        self._thread = ThreadPoolExecutor(1, "history")
        self._flushing = asyncio.Lock()
        self.unwritten: list[Record] = []

    @cached_property
    def _history(self) -> History:
        history = History.embedded(self._folder, self._retention_days)
        history.migrate()
        return history

    async def flush(self) -> bool:
        async with self._flushing:
            records = self.unwritten[:]
            try:
                loop = asyncio.get_running_loop()
                await loop.run_in_executor(self._thread, lambda: self._history.write(records))
            except Exception as error:
                log.error("cannot write the history, will try again: %s", error)
                return False
            del self.unwritten[: len(records)]
            return True

    async def answer(self, query: wire.Query) -> wire.Result:
        if not await self.flush():
            return wire.Result(query.id, error="the history cannot be written; see the log")
        try:
            columns, rows = await asyncio.to_thread(self._history.query, query.sql, query.params)
        except (InputError, OSError) as error:
            return wire.Result(query.id, error=str(error))
        return wire.Result(query.id, list(columns), json.dumps(rows))

    async def keep_flushing(self) -> None:
        while True:
            await asyncio.sleep(HISTORY_SECONDS)
            if self.unwritten:
                await asyncio.shield(self.flush())

    def close(self) -> None:
        if "_history" in vars(self):
            self._history.close()


class Child:
    def __init__(self, folder: Path, retention_days: float) -> None:
        lock(folder / "ledger", patience=60)  # an orphan of the last boot may be storing its state
        self._durable = DurableEngine(folder / "ledger")
        self._historian = Historian(folder / "history", retention_days)
        self._historian.unwritten += [step.record for step in self._durable.recover()]

    async def serve(self, connection: socket.socket) -> None:
        reader, writer = await asyncio.open_connection(sock=connection)

        async def reply(query: wire.Query) -> None:
            wire.send(writer, await self._historian.answer(query))

        tasks = {asyncio.create_task(self._historian.keep_flushing())}
        while message := await wire.receive(reader):
            if isinstance(message, wire.Events):
                await self._step(message.batch, reader, writer)
            elif isinstance(message, wire.Query):
                tasks.add(task := asyncio.create_task(reply(message)))
                task.add_done_callback(tasks.discard)
        await self._snapshot()
        self._historian.close()

    async def _step(
        self, batch: Batch, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        while True:
            try:
                self._durable.store(batch)
                break
            except OSError as error:
                log.error("cannot write the ledger, will try again: %s", error)
                await asyncio.sleep(1)
                if reader.at_eof():
                    return
        step = self._durable.engine.handle([batch])
        wire.send(writer, wire.Updates(step.updates))
        self._historian.unwritten.append(step.record)
        for alert in step.record.alerts:
            # Accounts are left out, because a log is beyond the reach of `erase`.
            data = msgspec.to_builtins(msgspec.structs.replace(alert.data, accounts=()))
            fields = {"alert": alert.kind, "id": alert.id, **data}
            log.warning(fields.pop("summary"), extra={"fields": fields})
        if step.erased or self._durable.due_for_snapshot:
            await self._snapshot()

    async def _snapshot(self) -> None:
        if not self._historian.unwritten or await self._historian.flush():
            with suppress(OSError):  # the log still holds everything
                self._durable.snapshot()


def main(descriptor: str, folder: str, retention_days: str, log_level: str) -> None:
    # The sidecar decides when to stop: it still has leases to return when a signal reaches both.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    configure_logs(log_level)
    try:
        child = Child(Path(folder), float(retention_days))
    except (InputError, OSError) as error:
        log.error("cannot open the ledger in %s: %s", folder, error)
        raise SystemExit(2) from None
    os.nice(5)  # requests come first
    tune()
    asyncio.run(child.serve(socket.socket(fileno=int(descriptor))))


if __name__ == "__main__":
    main(*sys.argv[1:])
