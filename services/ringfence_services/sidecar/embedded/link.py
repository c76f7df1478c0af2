"""The sidecar's end of the embedded loop."""

import asyncio
import itertools
import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Request
from ringfence_schemas.link import Spool
from ringfence_schemas.updates import Update
from ringfence_services.sidecar.embedded import wire

BATCH_BYTES = 2 * 2**20
LINGER_SECONDS = 0.025  # the engine costs far less a row in batches
ENOUGH_ROWS = 1_000
STOP_SECONDS = 60


class EmbeddedLink:
    """Starts the child at once, so that it loads while the sidecar does."""

    def __init__(self, folder: Path, retention_days: float, log_level: str) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            arguments = [theirs.fileno(), folder, retention_days, log_level]
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.child", *map(str, arguments)],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
            )
        self._writer: asyncio.StreamWriter | None = None
        self._queries: dict[int, asyncio.Future[wire.Result]] = {}
        self._query_ids = itertools.count()
        self._answered = asyncio.Event()

    async def run(self, spool: Spool, deliver: Callable[[Update], None]) -> None:
        reader, self._writer = await asyncio.open_connection(sock=self._socket.dup())
        sending = asyncio.create_task(self._send(spool, self._writer))
        try:
            while message := await wire.receive(reader):
                if isinstance(message, wire.Updates):
                    for update in message.updates:
                        spool.release(update.settled.get(spool.origin, 0))
                        deliver(update)
                    self._answered.set()
                elif isinstance(message, wire.Result) and message.id in self._queries:
                    self._queries.pop(message.id).set_result(message)
            raise OSError("the embedded coordinator stopped; its log is above")
        finally:
            sending.cancel()
            self._writer.close()

    async def query(self, sql: str, params: Mapping[str, Any]) -> tuple[list[str], list[Any]]:
        assert self._writer
        query = wire.Query(next(self._query_ids), sql, dict(params))
        waiter = self._queries[query.id] = asyncio.get_running_loop().create_future()
        wire.send(self._writer, query)
        result = await asyncio.shield(waiter)
        if result.error:
            raise InputError(result.error)
        return result.columns, json.loads(result.rows)

    def stop(self) -> None:
        """The child stores its state when the socket closes."""
        self._socket.close()
        try:
            self._child.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._child.kill()

    async def _send(self, spool: Spool, writer: asyncio.StreamWriter) -> None:
        sent = spool.released
        while True:
            batch = await spool.read(sent, BATCH_BYTES)
            rows = [event.rows for event in batch.events if isinstance(event, Request)]
            if len(rows) == len(batch.events) and sum(rows) < ENOUGH_ROWS:
                await asyncio.sleep(LINGER_SECONDS)
                batch = await spool.read(sent, BATCH_BYTES)
            self._answered.clear()
            wire.send(writer, wire.Events(batch))
            sent = batch.events[-1].seq
            await self._answered.wait()
