"""Keeps a replica's copy of the ledger, its journal and the coordinator in step."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import suppress

from ringfence.policy.mirror import Mirror
from ringfence.protection import ProtectedModel
from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Event
from ringfence_schemas.updates import Update
from ringfence_services.sidecar.home import Home, SavedMirror
from ringfence_services.sidecar.journal import Journal

SYNC_SECONDS = 1.0

log = logging.getLogger(__name__)


class Uplink:
    def __init__(
        self,
        home: Home,
        models: Mapping[str, ProtectedModel],
        *,
        shadow: bool,
        replace: bool,
        spool_bytes: int,
    ) -> None:
        self._models, self._shadow = models, shadow
        # Budgets renew by the clock, so a step of the system's clock must not move this one.
        self._epoch = time.time() - time.monotonic()
        self.mirror = Mirror(home.origin, home.boot, {n: m.terms for n, m in models.items()})
        self._saved = SavedMirror(home.folder / "standings.log", self.mirror)
        self.journal = Journal(home.folder / "spool", home.origin, self.mirror.settled, spool_bytes)
        self.mirror.recover(self.journal.events_after(self.mirror.settled))
        self.on_erase: Callable[[], None] = lambda: None
        self.rejection: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.stalled = False  # the coordinator did not answer in time, and has not since
        self.writable = True
        self._behind_since: float | None = None
        self._news = asyncio.Event()
        self._tidying = asyncio.Lock()
        self._flush_due = self._erased = False
        self._registered = 0
        self._register(replace)

    def now(self) -> float:
        return self._epoch + time.monotonic()

    @property
    def lag(self) -> float:
        """Seconds for which the coordinator has owed an answer and made no progress."""
        return self.now() - self._behind_since if self._behind_since else 0.0

    def flush(self) -> None:
        """Store the outbox. Raises `OSError` if it could not be, and its events are then void."""
        events, self.mirror.outbox = self.mirror.outbox, []
        if not events:
            return
        try:
            self.journal.append(events)
        except OSError as error:
            if self.writable:
                log.error("cannot write the spool, so no answers are given: %s", error)
            self.writable = False
            raise
        self.writable = True
        self._behind_since = self._behind_since or self.now()

    def flush_soon(self) -> None:
        """For events on which no answer depends."""
        if self.mirror.outbox and not self._flush_due:
            self._flush_due = True
            asyncio.get_running_loop().call_soon(self._flush_quietly)

    async def store(self, event: Event) -> None:
        """Send an event that must outlive a power cut. Raises `OSError` if it may not."""
        self.mirror.send(event)
        self.flush()
        await self.journal.sync()

    def deliver(self, update: Update) -> None:
        mirror = self.mirror
        settled = mirror.settled
        if not mirror.apply(update, self.now()):
            return
        self._saved.append(update)
        seq, reason = update.rejected.get(mirror.origin, (0, ""))
        if seq >= self._registered and not self.rejection.done():
            self.rejection.set_exception(InputError(reason))
        if mirror.missed_news:
            mirror.missed_news = False
            log.warning("some of the coordinator's updates were missed; registering again")
            self._register(replace=False)
        if update.erased:
            self._erased = True
            self.on_erase()
        if mirror.settled > settled:
            self.stalled = False
            self._behind_since = self.now() if mirror.settled < self.journal.last else None
        self.flush_soon()
        self._news.set()
        self._news = asyncio.Event()

    async def hear(self, deadline: float) -> bool:
        """Wait for the next update. Returns False if there was none by `deadline`."""
        self.flush_soon()
        started = self.now()
        try:
            await asyncio.wait_for(self._news.wait(), deadline - started)
        except TimeoutError:
            self.stalled |= self.lag >= deadline - started
            return False
        return True

    async def settle(self, seconds: float) -> bool:
        """Wait until the coordinator has handled every event so far."""
        seq, deadline = self.mirror.seq, self.now() + seconds
        while self.mirror.settled < seq:
            if not await self.hear(deadline):
                return False
        return True

    async def maintain(self) -> None:
        while True:
            await asyncio.sleep(SYNC_SECONDS)
            with suppress(OSError):  # a full disk is reported where it stops an answer
                await self.tidy()

    async def tidy(self, roll: bool = False) -> None:
        """Reach the disk, and delete what is no longer needed there."""
        async with self._tidying:
            roll, self._erased = roll or self._erased or not self.writable, False
            await self.journal.sync(roll)
            segments = self.journal.disposable(self.mirror.settled)
            if segments or self._saved.untidy:
                await self._saved.sync()
                await self.journal.dispose(segments)

    def _register(self, replace: bool) -> None:
        self._registered = self.mirror.seq + 1
        for model in self._models.values():
            self.mirror.send(model.registration(self.now(), self._shadow, replace))

    def _flush_quietly(self) -> None:
        self._flush_due = False
        with suppress(OSError):
            self.flush()
