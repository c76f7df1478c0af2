"""Encoders that put numbers and categories on one scale."""

import zlib
from functools import lru_cache
from itertools import pairwise

import msgspec
import numpy as np

from ringfence.monitor.agreement import Agreement
from ringfence.monitor.encoding import Encoding
from ringfence.monitor.layout import TableLayout
from ringfence.monitor.texture import Texture

MAX_GRADES = 6
MAX_DENSE = 4_096  # wider rows are folded
FOLDED = 2_039  # a prime, so that the fold does not line up with an image's rows


class SharedScale(Encoding, frozen=True, tag=True):
    """For pixels and embeddings, whose columns share a unit that must be kept."""

    seed: int  # of the fold's signs
    gain: float
    centre: np.ndarray  # after the gain
    farthest: float  # larger values are clipped, which keeps their squares finite
    texture: Texture

    @classmethod
    def fit(cls, rows: np.ndarray) -> SharedScale:
        seed = zlib.crc32(rows[:8].tobytes())  # so that a caller cannot know the signs
        rows = _fold(rows, seed)
        centre = _fill(rows).sum(0, np.float64) / np.maximum((~np.isnan(rows)).sum(0), 1)
        rows = np.where(np.isnan(rows), centre.astype(np.float32), rows)
        spread = max(float(np.sqrt(rows.var(0, np.float64).mean())), 1e-6 * np.abs(centre).max())
        spread = float(spread) or 1.0
        farthest = float(np.abs(centre).max()) + 1_000 * spread
        centre = (centre / spread).astype(np.float32)
        return cls(seed, 1 / spread, centre, farthest, Texture.fit(rows / spread))

    def assess(self, rows: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Gauges how blank a row is, as a one-pixel probe is, and its texture."""
        rows = _fold(rows, self.seed)
        # Clipping is slow and seldom needed. NaN, a missing value, fails this test too.
        if -self.farthest <= rows.min(initial=0) and rows.max(initial=0) <= self.farthest:
            scaled = rows * self.gain
        else:
            scaled = rows.clip(-self.farthest, self.farthest) * self.gain
            np.copyto(scaled, self.centre, where=np.isnan(scaled))
        energy = np.vecdot(scaled, scaled)
        gauges = [np.log(energy + 1e-6) * -0.5, *self.texture.gauges(scaled)]
        scaled -= self.centre
        return scaled, gauges


class Impossible(msgspec.Struct, frozen=True, eq=False):
    """Numbers that no real row of a table holds, and that unit vectors and noise are full of."""

    floor: np.ndarray  # well below zero, in a column that is never negative
    never_zero: np.ndarray
    gap_column: np.ndarray  # for each gap between the values of a column that has only a few
    gap_ends: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, leeway: np.ndarray) -> Impossible:
        floor = np.where(np.nanmin(values, axis=0) < 0, -np.inf, -leeway).astype(np.float32)
        found = [(at, *ends) for at, column in enumerate(values.T) for ends in _gaps(column)]
        gaps = np.array(found, np.float32).reshape(-1, 3).T
        return cls(floor, (values != 0).all(0), gaps[0].astype(np.intp), gaps[1:].copy())

    def count(self, values: np.ndarray) -> np.ndarray:
        count = ((values < self.floor) | ((values == 0) & self.never_zero)).sum(1)
        if len(self.gap_column):
            few = values.take(self.gap_column, axis=1)
            count += ((few > self.gap_ends[0]) & (few < self.gap_ends[1])).sum(1)
        return count


class ColumnScale(Encoding, frozen=True, tag=True):
    """For tables: each number on its own scale with its tails drawn in, then one-hot categories."""

    numbers: np.ndarray  # positions of the numeric columns
    centre: np.ndarray
    knee: np.ndarray  # distance from the centre at which the scale turns logarithmic
    gain: np.ndarray
    impossible: Impossible
    agreement: Agreement | None
    slot_column: np.ndarray  # for each one-hot slot
    slot_code: np.ndarray  # -1 takes every rare, unseen or missing category

    @classmethod
    def fit(cls, rows: np.ndarray, layout: TableLayout) -> ColumnScale:
        numbers = np.array([at for at in range(rows.shape[1]) if at not in layout.levels], np.intp)
        values = rows[:, numbers].astype(np.float64)
        values[:, np.isnan(values).all(0)] = 0
        centre = np.nanmedian(values, axis=0)
        offsets = np.abs(values - centre)
        wide = np.nanquantile(offsets, 0.99, axis=0)  # a stray value must not set the scale
        ceiling = np.where(wide > 0, wide, np.inf)
        capped = np.minimum(offsets, ceiling)
        knee = 3 * np.nanmean(capped, axis=0)
        constant = knee < 1e-12
        knee[constant] = np.maximum(np.abs(centre[constant]), 1)
        bent = np.arcsinh((values - centre) / knee).clip(-8, 8)
        # A column that is nearly always the same must not drown the rest when it is not.
        spread = np.maximum(np.nanstd(bent, axis=0), np.nanmax(np.abs(bent), axis=0) / 5)
        spread[constant] = 1
        impossible = Impossible.fit(values, knee * spread / 2)
        slots = [(at, c) for at, known in layout.levels.items() for c in range(-1, len(known))]
        column, code = np.array(slots, np.intp).reshape(-1, 2).T
        centre, knee, gain = np.array([centre, knee, 1 / spread], np.float32)
        gauges = impossible, Agreement.fit(rows, list(layout.levels))
        return cls(numbers, centre, knee, gain, *gauges, column.copy(), code.astype(np.float32))

    def assess(self, rows: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Gauges odd combinations, and more than one or two impossible or unseen values."""
        numbers = rows.take(self.numbers, axis=1) if len(self.slot_code) else rows
        scaled = _fill(np.arcsinh((numbers - self.centre) / self.knee) * self.gain)
        gauges = [self.impossible.count(numbers) / 1.5]
        if self.agreement:
            gauges.append(self.agreement.gauge(rows))
        if not len(self.slot_code):
            return scaled, gauges
        codes = rows.take(self.slot_column, axis=1)
        hot = np.fmax(codes, -1) == self.slot_code
        unseen = (hot & (codes < 0)).sum(1)
        scaled = np.concatenate([scaled, hot * np.float32(1.5)], axis=1)
        return scaled, [*gauges, unseen / 2.5]


def learn_scale(rows: np.ndarray, layout: TableLayout) -> SharedScale | ColumnScale:
    if not layout.levels and (rows.shape[1] > MAX_DENSE or _share_a_unit(rows)):
        return SharedScale.fit(rows)
    return ColumnScale.fit(rows, layout)


def _fold(rows: np.ndarray, seed: int) -> np.ndarray:
    """Wide rows, summed under random signs: a count sketch, which keeps distances on average."""
    if rows.shape[1] <= MAX_DENSE:
        return rows
    signs = _signs(rows.shape[1], seed)
    whole = len(signs) - len(signs) % FOLDED
    laps = rows[:, :whole].reshape(len(rows), whole // FOLDED, FOLDED)
    folded = np.einsum("nld,ld->nd", laps, signs[:whole].reshape(-1, FOLDED))
    folded[:, : len(signs) - whole] += rows[:, whole:] * signs[whole:]
    return _fold(_fill(rows), seed) if np.isnan(folded).any() else folded


@lru_cache(maxsize=16)
def _signs(width: int, seed: int) -> np.ndarray:
    # The raw stream of a bit generator is stable across numpy's versions.
    return (np.random.PCG64(seed).random_raw(width) & 1).astype(np.float32) * 2 - 1


def _share_a_unit(rows: np.ndarray) -> bool:
    """Many columns, and no few of them much wider than the rest."""
    spans = np.fmax.reduce(rows) - np.fmin.reduce(rows)
    spans = spans[spans > 0]
    return len(spans) >= 48 and bool(spans.max() <= 3 * np.median(spans))


def _gaps(column: np.ndarray) -> list[tuple[float, float]]:
    """The stretches between the values of a flag or a grade, each of which is seen often."""
    levels, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    if len(levels) > MAX_GRADES or counts.min() < 5:
        return []
    return [(a + (b - a) / 4, b - (b - a) / 4) for a, b in pairwise(levels)]


def _fill(values: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    return np.where(missing, np.float32(0), values) if missing.any() else values
