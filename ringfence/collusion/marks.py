"""Finds rows that recycle another row's exact values.

Two real rows seldom agree on an uncommon value. Rows made by stepping, splicing or editing agree
with their relatives on many, even when they end up as far apart as strangers.
"""

import msgspec
import numpy as np

from ringfence.collusion.columns import grown, swap_latest

MAX_MARKS, MIN_MARKS = 48, 6
BANDS = 12  # pairs of marks that are indexed
COMMON = 0.12  # of the reference's rows
LEAST_SHARED = 4
RAREST = 1e-10
MEMORY = 1 << 16
SAMPLE = 700

_MIX = np.uint32(0x9E3779B1)


class Marker(msgspec.Struct, frozen=True, eq=False):
    """A mark is a keyed byte for one column's value, or 0 for a value that means nothing."""

    columns: np.ndarray
    telling: np.ndarray  # columns x 256 hashes, flattened: 0 for a common one
    bounds: np.ndarray  # each column's least and greatest value, where shifted ones get clipped
    chances: np.ndarray  # that two honest rows share at least so many marks

    @classmethod
    def fit(cls, rows: np.ndarray, devices: list[np.ndarray], rng: np.random.Generator) -> "Marker":
        """Each of `devices` holds rows under one shift, which can make their values agree."""
        nothing = cls(np.zeros(0, np.intp), np.zeros(0, np.uint8), np.zeros((2, 0)), np.ones(1))
        if rows.ndim < 2:
            return nothing
        columns = rng.permutation(rows.shape[1])[: 3 * MAX_MARKS]
        shares = np.array([np.bincount(h, minlength=256) for h in _hash(rows[:, columns]).T])
        telling = shares <= max(COMMON * len(rows), 3)
        useful = (shares * telling).sum(1) / len(rows)
        best = np.argsort(-useful, kind="stable")[:MAX_MARKS]
        if np.count_nonzero(useful > 0.1) < MIN_MARKS:
            return nothing
        best = best[: len(best) // 2 * 2]
        values = rows[:, columns[best]]
        bounds = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        marker = cls(columns[best], telling[best].ravel().astype(np.uint8), bounds, np.ones(1))
        table = marker.draw(rng)
        tails = [_tail(marker.marks(table, sample[:SAMPLE])) for sample in (rows, *devices)]
        chances = np.max(tails, axis=0).clip(RAREST)
        chances[:LEAST_SHARED] = 1
        return msgspec.structs.replace(marker, chances=chances)

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        """The secret table from hashes to marks."""
        order = generator.bit_generator.random_raw((len(self.columns), 256)).argsort()
        return np.maximum(order, 1).astype(np.uint8).ravel() * self.telling

    def marks(self, table: np.ndarray, prepared: np.ndarray) -> np.ndarray:
        values = prepared.take(self.columns, axis=1)
        marks = table.take(_hash(values) + np.arange(0, len(table), 256))
        # A value that fills several columns is a background, which whole fleets of devices share.
        ordered = np.sort(values, axis=1)
        fills = np.where(ordered[:, 2:] == ordered[:, :-2], ordered[:, 2:], np.float32("nan"))
        lowest, highest = np.fmin.reduce(fills, axis=1), np.fmax.reduce(fills, axis=1)
        marks *= (values != lowest[:, None]) & (values != highest[:, None])
        marks *= (values > self.bounds[0]) & (values < self.bounds[1])
        return marks


def _hash(values: np.ndarray) -> np.ndarray:
    """A byte for each float32, blind to rounding in its last bits."""
    return ((values.view(np.uint32) + np.uint32(32)) >> np.uint32(6)) * _MIX >> np.uint32(24)


def count_shared(marks: np.ndarray, others: np.ndarray) -> np.ndarray:
    """rows x marks against rows x candidates x marks."""
    equal = others == marks[:, None]
    equal &= (marks > 0)[:, None]
    return np.einsum("ijk->ij", equal.view(np.uint8))


def _tail(marks: np.ndarray) -> np.ndarray:
    """The share of pairs that have at least so many marks in common, cautiously extended."""
    marks = np.unique(marks, axis=0)
    shared = count_shared(marks, marks[None])[np.triu_indices(len(marks), 1)]
    counts = np.bincount(shared, minlength=marks.shape[1] + 1)[::-1].cumsum()[::-1] + 0.0
    trusted = max(int(np.count_nonzero(counts >= 20)) - 1, 1)
    decay = np.clip((counts[trusted] + 1) / (counts[trusted - 1] + 1), 0.1, 1) ** 0.8
    extended = (counts[trusted] + 1) * decay ** np.maximum(np.arange(len(counts)) - trusted, 0)
    return np.maximum(counts, extended) / (len(shared) + 1)


class Fashions(msgspec.Struct):
    """Values that have lately become common, as they do when inputs shift for everyone."""

    counts: np.ndarray  # columns x 256 marks, flattened
    rows: float = 0.0

    def strip(self, marks: np.ndarray) -> np.ndarray:
        """Count the marks, and return them without the common ones."""
        places = marks + np.arange(0, len(self.counts), 256)
        fade = np.float32(np.exp(-len(marks) / 200))
        self.counts *= fade
        self.counts += np.bincount(places.ravel(), minlength=len(self.counts))
        self.rows = float(self.rows * fade + len(marks))
        return marks * (self.counts.take(places) < 4 + COMMON * self.rows)


class MarkIndex(msgspec.Struct):
    """The marks of the last `MEMORY` rows."""

    marks: np.ndarray
    table: np.ndarray

    @classmethod
    def empty(cls, marker: Marker) -> "MarkIndex":
        bands = min(BANDS, len(marker.columns) // 2)
        return cls(np.zeros((0, len(marker.columns)), np.uint8), np.zeros(bands << 16, np.uint16))

    def add(self, first: int, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Remember rows numbered from `first`, which must not wrap around the memory.

        Returns how many rows back each one's closest relative is, and the marks that they share.
        """
        start, places = first % MEMORY, np.arange(len(marks))
        self.marks = grown(self.marks, start + len(marks))
        self.marks[start : start + len(marks)] = marks
        marks = self.marks[start : start + len(marks)]
        offsets = np.arange(0, len(self.table), 1 << 16)
        slots = swap_latest(self.table, marks.view("<u2")[:, : len(offsets)] + offsets, start)
        ages = (start + places[:, None] - slots) % MEMORY
        shared = count_shared(marks, self.marks.take(slots, axis=0))
        shared *= (ages > 0) & (ages < MEMORY - 1_024)
        pick = places, shared.argmax(1)
        return ages[pick], shared[pick]

    def shared_with(self, marks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return count_shared(marks, self.marks.take(slots[:, None] % MEMORY, axis=0))[:, 0]
