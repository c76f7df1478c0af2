"""Runs the tasks that a service cannot do without, and listens for a signal to stop."""

import asyncio
import signal
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from typing import Any


class Watch:
    def __init__(self, stack: AsyncExitStack, *work: Awaitable[None]) -> None:
        self._tasks: list[asyncio.Future[None]] = [asyncio.ensure_future(part) for part in work]
        self._stop = asyncio.Event()
        self._tasks.append(asyncio.ensure_future(self._stopped()))
        stack.push_async_callback(self._cancel)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stop.set)

    @property
    def running(self) -> bool:
        """Whether the first piece of work still is."""
        return not self._tasks[0].done()

    def add(self, failure: asyncio.Future[None]) -> None:
        self._tasks.append(failure)

    async def until(self, awaited: Awaitable[Any]) -> None:
        """Returns early on a signal, and raises what any vital task has raised."""
        task = asyncio.ensure_future(awaited)
        await asyncio.wait([task, *self._tasks], return_when=asyncio.FIRST_COMPLETED)
        task.cancel()
        for vital in self._tasks:
            if vital.done():
                vital.result()

    async def _stopped(self) -> None:
        await self._stop.wait()

    async def _cancel(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
