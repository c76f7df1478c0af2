"""Gathers the work of concurrent requests, so that they share each numpy call and disk write."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")


class TickBatcher(Generic[Item]):
    """Runs `work` on all that is submitted in one turn of the event loop. It adds no timer."""

    def __init__(self, work: Callable[[list[Item]], Awaitable[None] | None]) -> None:
        self._work = work
        self._items: list[Item] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._loop = asyncio.get_running_loop()

    def submit(self, item: Item) -> asyncio.Future[None]:
        """The work is done even if the caller stops waiting for it."""
        if not self._items:
            self._loop.call_soon(self._run)
        waiter = self._loop.create_future()
        self._items.append(item)
        self._waiters.append(waiter)
        return waiter

    def _run(self) -> None:
        items, waiters = self._items, self._waiters
        self._items, self._waiters = [], []
        try:
            unfinished = self._work(items)
        except Exception as error:
            _finish(waiters, error)
            return
        if unfinished is None:
            _finish(waiters, None)
        else:
            task = asyncio.ensure_future(unfinished)
            task.add_done_callback(lambda done: _finish(waiters, done.exception()))


def _finish(waiters: list[asyncio.Future[None]], error: BaseException | None) -> None:
    for waiter in waiters:
        if waiter.done():
            continue
        if error:
            waiter.set_exception(error)
        else:
            waiter.set_result(None)
