"""Spots, in the request's own path, rows that were made from other callers' recent rows."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ringfence.collusion.baseline import Baseline
from ringfence.collusion.columns import not_earlier
from ringfence.collusion.marks import MEMORY, MarkIndex

WINDOW = 1_024
BLOCK = 128
FALSE_ALARMS = 5e-4
FLOOD_COPIES = 10  # of one input within the window
FLOOD_INPUTS = 8  # more of those than a tutorial has


class DerivedIndex:
    """Remembers the last `WINDOW` rows. It needs no second query from any account."""

    def __init__(self, baseline: Baseline) -> None:
        closeness = baseline.closeness
        self._reach = closeness.squared_radius(FALSE_ALARMS / WINDOW).tolist()
        self._rarely_repeats = (closeness.same * WINDOW < 0.3).tolist()
        # The last row holds -|point|²/2, so that one product ranks points by distance.
        self._points = np.zeros((baseline.lens.dims + 1, WINDOW + BLOCK), np.float32)
        self._points[-1] = -np.inf
        self._rows: list[tuple[int, str] | None] = [None] * (WINDOW + BLOCK)
        self._marks = MarkIndex.empty(baseline.lens.marker)
        self._enough_marks = int((baseline.lens.marker.chances * MEMORY > 10 * FALSE_ALARMS).sum())
        self._marked: list[tuple[int, str]] = [(0, "")] * MEMORY
        self._count = 0
        self._copies: Counter[int] = Counter()
        self._flooded = 0

    def check(self, traits: np.ndarray, actors: Sequence[str]) -> np.ndarray:
        """Which rows are near-copies of other actors' rows. Then remembers them all."""
        derived: list[bool] = []
        while (done := len(derived)) < len(traits):
            end = done + BLOCK - self._count % BLOCK
            derived += self._check_block(traits[done:end], actors[done:end])
        return np.array(derived, bool)

    def _check_block(self, traits: np.ndarray, actors: Sequence[str]) -> list[bool]:
        start, count = self._count % len(self._rows), len(traits)
        points = np.ones((count, len(self._points)), np.float32)
        points[:, :-1] = traits["point"]
        block = self._points[:, start : start + count]
        block[:] = points.T
        block[-1] = (1 - np.vecdot(points, points)) / 2
        scores = points @ self._points
        scores[:, start : start + count] += _NOT_EARLIER[:count, :count]
        nearest = scores.argmax(1)
        gaps = points[:, :-1] - self._points[:-1, nearest].T
        squares = np.vecdot(gaps, gaps).tolist()
        digests, cells = traits["digest"].tolist(), traits["cell"].tolist()
        derived = []
        for at, other in enumerate(nearest.tolist()):
            digest, actor, cell, match = digests[at], actors[at], cells[at], self._rows[other]
            if match is None or match[1] == actor:
                derived.append(False)
            elif copies := self._copies.get(digest):
                flood = copies >= FLOOD_COPIES and self._flooded >= FLOOD_INPUTS
                derived.append(flood and self._rarely_repeats[cell])
            else:
                derived.append(squares[at] < self._reach[cell])
            self._remember(start + at, digest, actor)
        if traits["marks"].size:
            for at in self._recyclers(traits["marks"], list(zip(digests, actors, strict=True))):
                derived[at] = derived[at] or self._copies[digests[at]] == 1
        self._count += count
        return derived

    def _recyclers(self, marks: np.ndarray, rows: list[tuple[int, str]]) -> Iterator[int]:
        """The rows that share many uncommon values with a different row of another actor."""
        start = self._count % MEMORY
        self._marked[start : start + len(rows)] = rows
        ages, shared = self._marks.add(self._count, marks)
        for at in (shared >= self._enough_marks).nonzero()[0].tolist():
            digest, actor = self._marked[start + at - ages.item(at)]
            if digest != rows[at][0] and actor != rows[at][1]:
                yield at

    def _remember(self, slot: int, digest: int, actor: str) -> None:
        copies = self._copies
        if old := self._rows[slot]:
            left = copies.pop(old[0]) - 1
            self._flooded -= left == FLOOD_COPIES - 1
            if left:
                copies[old[0]] = left
        self._rows[slot] = (digest, actor)
        copies[digest] = count = copies.get(digest, 0) + 1
        self._flooded += count == FLOOD_COPIES


_NOT_EARLIER = not_earlier(BLOCK)
