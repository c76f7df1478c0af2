"""Gathers the work of concurrent requests, so that they share each numpy call and disk write."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

QUICK_TURNS = 3  # enough to send what a job made ready, and to read and parse what came meanwhile


class Ticks:
    """Runs costly jobs in order, with a few turns of the event loop before each. It adds no timer.

    A request needs about eight turns. With a batch in every one, it would wait for eight batches.
    """

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._jobs: deque[Callable[[], None]] = deque()

    def add(self, job: Callable[[], None]) -> None:
        if not self._jobs:
            self.loop.call_soon(self._turn, QUICK_TURNS)
        self._jobs.append(job)

    def _turn(self, left: int) -> None:
        if left:
            self.loop.call_soon(self._turn, left - 1)
            return
        job = self._jobs.popleft()
        if self._jobs:
            self.loop.call_soon(self._turn, QUICK_TURNS)
        job()


class TickBatcher[Item]:
    """Runs `work` on all that has been submitted when its tick comes."""

    def __init__(self, ticks: Ticks, work: Callable[[list[Item]], Awaitable[None] | None]) -> None:
        self._ticks, self._work = ticks, work
        self._items: list[Item] = []
        self._waiters: list[asyncio.Future[None]] = []

    def submit(self, item: Item) -> asyncio.Future[None]:
        """The work is done even if the caller stops waiting for it."""
        if not self._items:
            self._ticks.add(self._run)
        waiter = self._ticks.loop.create_future()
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
