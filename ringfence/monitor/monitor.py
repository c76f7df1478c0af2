"""Keeps a sketch for each account and says what any set of accounts has learned."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec
import numpy as np

from ringfence.monitor import knowledge
from ringfence.monitor.knowledge import Knowledge
from ringfence.monitor.sketch import Sketch
from ringfence.monitor.space import Space
from ringfence.queries import Queries
from ringfence_schemas import codec

__all__ = ["Knowledge", "Monitor", "measure"]

TAU = 0.1  # even a clean answer teaches no more than one with this much noise
UNSEEN_TAU = 0.3  # what the axes leave out acts as noise too: this much, if they leave out all
_FORMAT = ("monitor", 1)
_CHUNK = 2_048  # rows mapped to features at a time


def measure(space: Space, sketch: Sketch, plan: float) -> Knowledge:
    return knowledge.read(space.features, sketch, plan)


class _Stored(msgspec.Struct):
    recent: dict[str, bytearray]
    folded: dict[str, Sketch]
    service: Sketch


class Monitor:
    """Most accounts are small, so their rows are kept as a byte a coordinate. They are folded
    into a sketch only when that would take less room.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self._record = np.dtype(
            [("coords", "i1", (space.width,)), ("step", "<f4"), ("weight", "<f2"), ("off", "?")]
        )
        self._tau = math.hypot(TAU, UNSEEN_TAU * math.sqrt(space.features.unseen))
        self._recent: defaultdict[str, bytearray] = defaultdict(bytearray)
        self._folded: dict[str, Sketch] = {}
        self._service = self._sketch_of(b"").folded()
        self._unshared = bytearray()  # rows not yet in `_service`
        self._fold_bytes = max(4 * len(space.features.spectrum) ** 2, 64 * self._record.itemsize)

    def observe(self, queries: Queries) -> None:
        """Reads only `account`, `coords`, `noise` and `off_support`."""
        records = np.empty(len(queries.coords), self._record)
        records["step"] = step = np.abs(queries.coords).max(1) / 127 + 1e-12
        records["coords"] = np.rint(queries.coords / step[:, None])
        records["weight"] = self._tau / np.hypot(self._tau, queries.noise)
        records["off"] = queries.off_support
        recent, most = self._recent, self._fold_bytes
        rows = records.view(f"V{records.itemsize}").tolist()
        for account, row in zip(queries.account.tolist(), rows, strict=True):
            kept = recent[account]
            kept += row
            if len(kept) > most:
                self._folded[account] = self.sketch([account])
                kept.clear()
        self._unshared += records.tobytes()
        if len(self._unshared) >= _CHUNK * records.itemsize:
            self._share()

    def measure(self, accounts: Iterable[str] | None, plan: float) -> Knowledge:
        """What `accounts` know together, or the whole service if None."""
        return measure(self.space, self.sketch(accounts), plan)

    def sketch(self, accounts: Iterable[str] | None) -> Sketch:
        if accounts is None:
            return self._share()
        return Sketch.total(self._parts(dict.fromkeys(accounts)))

    def sketches(self) -> Iterator[tuple[str, Sketch]]:
        """Every account's sketch."""
        size, remaining = self._record.itemsize, iter(self._recent.items())
        while block := list(islice(remaining, 256)):
            records = np.frombuffer(b"".join(rows for _, rows in block), self._record)
            weighted, start = self._weigh(records), 0
            strange = [0, *records["off"].cumsum().tolist()]
            for account, rows in block:
                end = start + len(rows) // size
                sketch = Sketch.of(weighted[start:end], strange[end] - strange[start])
                yield account, self._folded[account] + sketch if account in self._folded else sketch
                start = end

    def forget(self, account: str) -> None:
        """The service's sketch, which names nobody, keeps what the account added to it."""
        self._share()
        self._recent.pop(account, None)
        self._folded.pop(account, None)

    def snapshot(self) -> bytes:
        return codec.pack(*_FORMAT, _Stored(self._recent, self._folded, self._share()))

    @classmethod
    def restore(cls, space: Space, data: bytes) -> Monitor:
        stored, monitor = codec.unpack(*_FORMAT, data, _Stored), cls(space)
        monitor._recent.update(stored.recent)
        monitor._folded, monitor._service = stored.folded, stored.service
        return monitor

    def _parts(self, accounts: Iterable[str]) -> Iterator[Sketch]:
        rows = bytearray()
        for account in accounts:
            if account in self._folded:
                yield self._folded[account]
            rows += self._recent.get(account, b"")
            if len(rows) >= _CHUNK * self._record.itemsize:
                yield self._sketch_of(rows)
                rows = bytearray()
        yield self._sketch_of(rows)

    def _share(self) -> Sketch:
        if self._unshared:
            self._service += self._sketch_of(self._unshared)
            self._unshared = bytearray()
        return self._service

    def _sketch_of(self, rows: bytes | bytearray) -> Sketch:
        records = np.frombuffer(rows, self._record)
        return Sketch.of(self._weigh(records), int(np.count_nonzero(records["off"])))

    def _weigh(self, records: np.ndarray) -> np.ndarray:
        features = self.space.features.map(records["coords"] * records["step"][:, None])
        features *= records["weight"].astype(np.float32)[:, None]
        return features
