"""Finds, for each row, the earlier rows that it most suspiciously resembles."""

from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.collusion.baseline import Baseline
from ringfence.collusion.closeness import bin_of
from ringfence.collusion.columns import grown, not_earlier, swap_latest
from ringfence.collusion.docket import Rows
from ringfence.collusion.marks import Fashions, MarkIndex

BATCH = 256
RECENT = 512  # rows that are all compared; older ones are found by their hashes
MEMORY = 1 << 17
TABLE_BITS = 20
LOOSE = 0.1  # a squared distance, where that of unrelated rows is 1

_NOT_EARLIER = not_earlier(BATCH)
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FACTS = np.dtype([("digest", "u8"), ("account", "i8"), ("tick", "i8"), ("cell", "i8")])


class Match(NamedTuple):
    row: np.ndarray
    account: np.ndarray
    chance: np.ndarray  # that an unrelated row would be as near and as recent
    square: np.ndarray  # of the distance; 0 only for identical inputs
    recycled: np.ndarray  # bool: only their exact values give them away, and not their positions


class Neighbours(msgspec.Struct):
    """The last `MEMORY` rows. Each hash bucket names only its latest, so work a row is constant."""

    points: np.ndarray
    facts: np.ndarray
    ticks: np.ndarray  # rows so far in each cell
    table: np.ndarray  # bucket -> slot; a stale entry costs one useless comparison
    latest: np.ndarray  # account -> slot
    marks: MarkIndex
    fashions: Fashions

    @classmethod
    def empty(cls, baseline: Baseline) -> Neighbours:
        points = np.zeros((0, baseline.lens.dims), np.float32)
        ticks = np.zeros(len(baseline.lens.cells), np.int64)
        table, latest = np.zeros(1 << TABLE_BITS, np.int32), np.zeros(0, np.int32)
        marker = baseline.lens.marker
        fashions = Fashions(np.zeros(256 * len(marker.columns), np.float32))
        return cls(
            points, np.zeros(0, _FACTS), ticks, table, latest, MarkIndex.empty(marker), fashions
        )

    def add(self, rows: Rows, baseline: Baseline) -> tuple[Match, Match]:
        """Remember `rows`, which must not straddle a multiple of `BATCH`.

        Returns the best match among each one's own account's rows, and among other accounts'.
        """
        count, start = len(rows.ts), rows.first % MEMORY
        here, places = slice(start, start + count), np.arange(count)
        points, digests = rows.traits["point"].astype(np.float32), rows.traits["digest"]
        cells = rows.traits["cell"].astype(np.int64)
        ticks = np.zeros((count, len(self.ticks)), np.int64)
        ticks[places, cells] = 1
        ticks = ticks.cumsum(0) + self.ticks
        self.ticks = ticks[-1].copy()
        self.points, self.facts = grown(self.points, here.stop), grown(self.facts, here.stop)
        self.points[here] = points
        new = self.facts[here]
        new["digest"], new["account"], new["cell"] = digests, rows.accounts, cells
        new["tick"] = ticks[places, cells]

        slots, recycled = self._candidates(rows, points, baseline)
        facts = self.facts.take(slots)
        gaps = self.points.take(slots, axis=0)
        gaps -= points[:, None]
        differ = facts["digest"] != digests[:, None]
        squares = np.maximum(np.einsum("ijk,ijk->ij", gaps, gaps), np.float32(1e-12)) * differ

        # Age is counted within the cell, so that a rush on one kind of input surprises nobody.
        closeness, cell = baseline.closeness, cells[:, None]
        between = ticks[places[:, None], facts["cell"]] - facts["tick"] - (facts["cell"] == cell)
        chances = np.where(differ, closeness.near[cell, bin_of(squares)], closeness.same[cell])
        chances = chances * (between + 0.5) / closeness.shares[facts["cell"]]
        by_values = (recycled < chances[:, -1]) & (chances[:, -1] > 1e-3)
        np.minimum(chances[:, -1], recycled, out=chances[:, -1])
        ages = (start + places[:, None] - slots) % MEMORY
        unusable = (ages == 0) | (ages > MEMORY - BATCH)
        own = facts["account"] == rows.accounts[:, None]

        def best(ranks: np.ndarray, excluded: np.ndarray) -> Match:
            pick = places, np.where(excluded, np.inf, ranks).argmin(1)
            none = np.where(excluded[pick], np.inf, 0)
            row = rows.first + places - ages[pick]
            valued = by_values & (pick[1] == slots.shape[1] - 1)
            return Match(
                row, facts["account"][pick], chances[pick] + none, squares[pick] + none, valued
            )

        copies_first = np.where(differ | (chances > 1), chances, -1)
        return best(squares, unusable | ~own), best(copies_first, unusable | own)

    def chance_within(
        self, row: int, centre: np.ndarray, spread: float, baseline: Baseline
    ) -> float:
        """That an unrelated row would be as near to `centre` as this one is."""
        gap, cell = self.points[row % MEMORY] - centre, self.facts["cell"][row % MEMORY]
        # The mean of loosely related rows is nearer to everything than any real row is.
        square = gap @ gap + np.float32(spread * min(spread / LOOSE, 1))
        closeness = baseline.closeness
        return float(closeness.near[cell, bin_of(square)] + closeness.same[cell])

    def _candidates(
        self, rows: Rows, points: np.ndarray, baseline: Baseline
    ) -> tuple[np.ndarray, np.ndarray]:
        """Slots to compare with, and the chance of sharing so many values with the last."""
        start, accounts = rows.first % MEMORY, rows.accounts
        hashes = baseline.grids.hash(points)
        digests = rows.traits["digest"][:, None]
        # An account's own earlier rows get buckets of their own, which copies cannot displace.
        salt = accounts.view(np.uint64)[:, None] + np.uint64(1)
        keys = np.concatenate([hashes, digests, hashes[:, :1] + salt, digests + salt], axis=1)
        buckets = (keys * _GOLDEN >> np.uint64(64 - TABLE_BITS)).view(np.int64)
        self.latest = grown(self.latest, int(accounts.max()) + 1)
        previous = swap_latest(self.latest, accounts[:, None], start)
        found = [
            swap_latest(self.table, buckets, start),
            previous,
            self._nearest_recent(rows.first, points),
        ]
        marker = baseline.lens.marker
        recycled = np.full(len(points), np.inf)
        if (marks := rows.traits["marks"]).size:
            ages, shared = self.marks.add(marker, rows.first, self.fashions.strip(marks))
            found.append((start + np.arange(len(ages)) - ages)[:, None] % MEMORY)
            # Values that an account always sends are its own, whoever has copied them since.
            habitual = self.marks.shared_with(marker, marks, previous[:, 0])
            novel = shared > habitual * (rows.ordinal > 0) * 1.3
            recycled[novel] = (marker.chances[shared] * ages)[novel]
        return np.concatenate(found, axis=1), recycled

    def _nearest_recent(self, first: int, points: np.ndarray) -> np.ndarray:
        count = len(points)
        slots = np.arange(max(0, first // BATCH * BATCH - RECENT), first + count) % MEMORY
        recent = self.points.take(slots, axis=0)
        scores = points @ recent.T
        scores -= np.einsum("ij,ij->i", recent, recent) / 2
        scores[:, -count:] += _NOT_EARLIER[:count, :count]
        return slots[scores.argmax(1), None]
