"""Spots, in the request's own path, rows that were made from other callers' recent rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ringfence.collusion.baseline import Baseline
from ringfence.collusion.columns import not_earlier
from ringfence.collusion.marks import MEMORY, MarkIndex
from ringfence.collusion.segments import ENDS, Segments

WINDOW = 1_024  # rows that are compared by distance; recycled values are found much further back
BLOCK = 128
SAMPLED = 8  # one row in so many stands for a large request, unless one of them is derived
IN_PEACE, UNDER_ATTACK = 5e-4, 1e-2  # the share of honest rows that may be taken for derived
ATTACK_SHARE = 0.1  # of recent rows, derived even by the peacetime limits
ONSET_SHARE = ATTACK_SHARE / 4
FLOOD_COPIES, FLOOD_SPACING = 10, 64  # of one input, and the most rows between them on average
FLOOD_INPUTS = 8  # more of those than a tutorial has
SEARCH_LASTS = 8 * WINDOW  # rows after its last step
FRUITLESS, FOLLOWED = 64, 16  # after so many steps that teach nothing, one in 16 is followed

_NOT_EARLIER = not_earlier(BLOCK)


class _Limits(NamedTuple):
    squares: list[float]  # by cell
    marks: int

    @classmethod
    def of(cls, baseline: Baseline, share: float) -> _Limits:
        # A row meets only a few of the remembered rows in the index of marks.
        marks = np.count_nonzero(baseline.lens.marker.chances * MEMORY / 10 > share)
        return cls(baseline.closeness.squared_radius(share / WINDOW).tolist(), int(marks))


class DerivedIndex:
    """Needs no second query from any account, and its memory is fixed."""

    def __init__(self, baseline: Baseline) -> None:
        self._strict, self._loose = (_Limits.of(baseline, s) for s in (IN_PEACE, UNDER_ATTACK))
        self._between = baseline.closeness.squared_radius(UNDER_ATTACK / ENDS**2)
        self._segments, self._searched_at, self._fruitless = Segments(baseline.lens.dims), 0, 0
        self._widest = max(*self._loose.squares, 1e-9)
        self._rarely_repeats = (baseline.closeness.same * FLOOD_SPACING < 0.05).tolist()
        # The last row holds -|point|²/2, so that one product ranks points by distance.
        self._points = np.zeros((baseline.lens.dims + 1, WINDOW), np.float32)
        self._points[-1] = -1e30
        self._marker = baseline.lens.marker
        self._marks = MarkIndex.empty(self._marker)
        self._digests, self._actors = [0] * MEMORY, [0] * MEMORY
        self._was_derived = [False] * MEMORY
        self._count = 0
        self._derived_share = 0.0
        self._repeats: dict[int, list[int]] = {}  # digest -> its first repeat's row, and repeats
        self._flooded: dict[int, int] = {}  # digest -> its latest row

    def check(self, traits: np.ndarray, actors: Sequence[str]) -> np.ndarray:
        """Which rows are derived from other actors' rows. Then remembers them."""
        derived = np.zeros(len(traits), bool)
        callers = list(map(hash, actors))
        if len(set(callers)) * BLOCK > len(callers):
            derived[self._check(traits, callers)] = True
            return derived
        # Digests are keyed, so a caller cannot tell which rows go first.
        for rows in np.split(traits["digest"].argsort(), [len(callers) // SAMPLED]):
            rows.sort()
            found = self._check(traits[rows], [callers[at] for at in rows.tolist()])
            if not found:
                break
            derived[rows[found]] = True
        return derived

    def _check(self, traits: np.ndarray, callers: list[int]) -> list[int]:
        found: list[int] = []
        done = 0
        while done < len(callers):
            part = slice(done, done + BLOCK - self._count % BLOCK)
            found += [done + at for at in self._check_block(traits[part], callers[part])]
            done = part.stop
        return found

    def _check_block(self, traits: np.ndarray, callers: list[int]) -> set[int]:
        first, count = self._count, len(callers)
        start = first % MEMORY
        digests, actors = self._digests, self._actors
        digests[start : start + count] = traits["digest"].tolist()
        actors[start : start + count] = callers
        self._count += count
        sure, likely, settled = set[int](), set[int](), set[int]()
        for at, age, square in self._nearest(first, traits["point"]):
            here, there, cell = start + at, start + at - age, traits["cell"].item(at)
            if digests[here] == digests[there] or actors[here] == actors[there]:
                settled.add(at)
                copied = actors[here] != actors[there] and self._rarely_repeats[cell]
                if copied and self._is_flooded(digests[here], first + at):
                    sure.add(at)
                elif self._was_derived[there]:  # a refused row must not pass by being sent again
                    likely.add(at)
            elif square < self._loose.squares[cell]:
                (sure if square < self._strict.squares[cell] else likely).add(at)
                if self._derived_share > ONSET_SHARE:
                    self._follow(first + at, age, cell)
        if self._segments and first - self._searched_at < SEARCH_LASTS:
            squares = self._segments.squares(traits["point"].astype(np.float32))
            between = np.flatnonzero(squares < self._between[traits["cell"]]).tolist()
            sure.update(between)
            if between and self._derived_share > ONSET_SHARE:
                self._searched_at = first
        if (marks := traits["marks"]).size:
            ages, shared = self._marks.add(self._marker, first, marks)
            for at in (shared >= self._loose.marks).nonzero()[0].tolist():
                here, there = start + at, start + at - ages.item(at)
                if (
                    at not in settled
                    and digests[here] != digests[there]
                    and actors[here] != actors[there]
                ):
                    (sure if shared.item(at) >= self._strict.marks else likely).add(at)
        self._derived_share += (len(sure) - count * self._derived_share) / (2 * BLOCK)
        derived = sure | likely if self._derived_share > ATTACK_SHARE else sure
        self._was_derived[start : start + count] = [at in derived for at in range(count)]
        return derived

    def _nearest(self, first: int, new: np.ndarray) -> list[tuple[int, int, float]]:
        """For rows with a near predecessor: their place, its age and the squared distance."""
        start, count = first % WINDOW, len(new)
        points = np.ones((count, len(self._points)), np.float32)
        points[:, :-1] = new
        lengths = np.vecdot(points, points) - 1
        block = self._points[:, start : start + count]
        block[:] = points.T
        block[-1] = lengths * -0.5
        scores = points @ self._points
        scores[:, start : start + count] += _NOT_EARLIER[:count, :count]
        slots = scores.argmax(1)
        gaps = points[:, :-1] - self._points[:-1, slots].T
        pairs = zip(slots.tolist(), np.vecdot(gaps, gaps).tolist(), strict=True)
        return [
            (at, (start + at - slot) % WINDOW, square)
            for at, (slot, square) in enumerate(pairs)
            if square < self._widest and first + at
        ]

    def _follow(self, row: int, age: int, cell: int) -> None:
        """A short step may belong to a search."""
        self._fruitless += 1
        if self._fruitless < FRUITLESS or not self._fruitless % FOLLOWED:
            recent = self._points[:-1, : self._count].T
            point, parent = recent[row % WINDOW], recent[(row - age) % WINDOW]
            if self._segments.learn(point, point - parent, recent, self._between[cell]):
                self._searched_at, self._fruitless = row, 0

    def _is_flooded(self, digest: int, row: int) -> bool:
        """Count an exact copy. Is it one of many inputs that are all asked for again and again?"""
        if len(self._repeats) > 4 * WINDOW:
            self._repeats.clear()
        seen = self._repeats.setdefault(digest, [row, 0])
        if row - seen[0] > FLOOD_SPACING * (seen[1] + FLOOD_COPIES):
            seen[:] = row, 0
        seen[1] += 1
        if seen[1] < FLOOD_COPIES or row - seen[0] > FLOOD_SPACING * (seen[1] - 1):
            return False
        self._flooded.pop(digest, None)
        self._flooded[digest] = row
        if len(self._flooded) > FLOOD_INPUTS:
            del self._flooded[next(iter(self._flooded))]
        oldest = next(iter(self._flooded.values()))
        return len(self._flooded) == FLOOD_INPUTS and row - oldest < 8 * WINDOW
