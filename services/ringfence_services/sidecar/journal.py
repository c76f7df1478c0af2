"""The replica's write-ahead spool: an answer leaves only after its event is here."""

import asyncio
import errno
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from ringfence_schemas.events import Batch, Event
from ringfence_services.sidecar.frames import FrameLog, read_frames

SEGMENT_BYTES = 4 * 2**20
RECENT_BYTES = 8 * 2**20  # kept in memory too, so that a link that keeps up never reads the disk


class Journal:
    """Segments are named by the seq of their first event."""

    def __init__(self, folder: Path, origin: str, released: int, max_bytes: int) -> None:
        folder.mkdir(exist_ok=True)
        self.origin, self.released = origin, released
        self._folder, self._max_bytes = folder, max_bytes
        self._segments = sorted(int(path.stem, 16) for path in folder.glob("*.log"))
        self.size = sum(self._path(first).stat().st_size for first in self._segments)
        self._open: FrameLog | None = None
        self._recent: deque[tuple[int, list[Event], int]] = deque()  # seq before, events, bytes
        self._recent_bytes = 0
        self._cursor = -1, 0, 0  # after this seq, go on in this segment at this offset
        self.last = 0
        for events, _, _ in self._stored(self._segments[-1] - 1 if self._segments else 0):
            self.last = events[-1].seq
        if self._segments and not self.last:  # the last boot died before its first write
            self.last = self._segments[-1] - 1
        self._appended = asyncio.Event()
        self._syncing = asyncio.Lock()

    def append(self, events: list[Event]) -> None:
        """Raises `OSError` if the disk or the spool is full; nothing is then stored."""
        if self.size > self._max_bytes:
            raise OSError(errno.ENOSPC, "the spool is full")
        if self._open is None:
            self._open = FrameLog(self._path(events[0].seq))
            self._segments.append(events[0].seq)
        payload, before = Batch(self.origin, events).to_bytes(), self._open.size
        self._open.append(payload)
        self.size += self._open.size - before
        self._recent.append((self.last, events, len(payload)))
        self._recent_bytes += len(payload)
        while self._recent_bytes > RECENT_BYTES:
            self._recent_bytes -= self._recent.popleft()[2]
        self.last = events[-1].seq
        self._appended.set()

    async def read(self, after: int, max_bytes: int) -> Batch:
        while True:
            while self.last <= after:
                self._appended.clear()
                await self._appended.wait()
            if events := self._read_recent(after, max_bytes) or self._read_disk(after, max_bytes):
                return Batch(self.origin, events)
            after = self.last

    def release(self, seq: int) -> None:
        self.released = max(self.released, seq)

    def events_after(self, seq: int) -> Iterator[Event]:
        for events, _, _ in self._stored(seq):
            yield from events

    async def sync(self, roll: bool = False) -> None:
        """Reach the disk, and start a new segment if this one is full or `roll` says so."""
        async with self._syncing:
            segment = self._open
            if segment is None:
                return
            if roll or segment.size >= SEGMENT_BYTES:
                self._open = None
            await asyncio.to_thread(segment.sync)
            if segment is not self._open:
                segment.close()

    def disposable(self, settled: int) -> list[int]:
        """The closed segments whose events are all safe elsewhere and counted in `settled`."""
        ends = [first - 1 for first in self._segments[1:]]
        if self._open is None:
            ends.append(self.last)
        done = min(self.released, settled)
        # A gap in seq, as between boots, is closed once a later event is done.
        return [first for first, end in zip(self._segments, ends, strict=False) if end <= done]

    async def dispose(self, segments: list[int]) -> None:
        for first in segments:
            self._segments.remove(first)
            self.size -= self._path(first).stat().st_size
            await asyncio.to_thread(self._path(first).unlink)
        self.size = self.size if self._segments else 0

    def _read_recent(self, after: int, max_bytes: int) -> list[Event]:
        while self._recent and self._recent[0][1][-1].seq <= after:
            self._recent_bytes -= self._recent.popleft()[2]
        if not self._recent or self._recent[0][0] > after:
            return []
        found: list[Event] = []
        for _, events, size in self._recent:
            if found and size > max_bytes:
                break
            found += [event for event in events if event.seq > after]
            max_bytes -= size
        return found

    def _read_disk(self, after: int, max_bytes: int) -> list[Event]:
        found: list[Event] = []
        for events, size, place in self._stored(after):
            if found and size > max_bytes:
                break
            found += events
            max_bytes -= size
            self._cursor = events[-1].seq, *place
        return found

    def _stored(self, after: int) -> Iterator[tuple[list[Event], int, tuple[int, int]]]:
        start = max((first for first in self._segments if first <= after), default=0), 0
        if self._cursor[0] == after:
            start = self._cursor[1:]
        for first in [first for first in self._segments if first >= start[0]]:
            offset = start[1] if first == start[0] else 0
            for payload, end in read_frames(self._path(first), offset):
                if events := [e for e in Batch.from_bytes(payload).events if e.seq > after]:
                    yield events, len(payload), (first, end)

    def _path(self, first: int) -> Path:
        return self._folder / f"{first:016x}.log"
