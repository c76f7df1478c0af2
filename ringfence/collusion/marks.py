"""Finds rows that recycle another row's exact values.

Two real rows seldom agree on an uncommon value. Rows made by stepping, splicing or editing agree
with their relatives on many, even when they end up as far apart as strangers.
"""

import msgspec
import numpy as np

from ringfence.collusion.columns import grown, swap_latest

MAX_MARKS, MIN_MARKS = 48, 4
BANDS = 12  # pairs of marks that are indexed
COMMON = 0.12  # of the reference's rows
LEAST_SHARED = 11  # half decades: what three varied columns give
RAREST = 1e-10
MEMORY = 1 << 16
SAMPLE = 700

_MIX = np.uint32(0x9E3779B1)


def values_of(prepared: np.ndarray, encoded: np.ndarray) -> np.ndarray:
    """A row's own values. A text's are its heaviest word in each slice of its encoding."""
    if prepared.ndim > 1:
        return prepared
    width = encoded.shape[1] // MAX_MARKS
    weights = np.abs(encoded[:, : width * MAX_MARKS]).reshape(len(encoded), MAX_MARKS, width)
    words = weights.argmax(2) + np.arange(MAX_MARKS) * width
    signs = np.sign(np.take_along_axis(encoded, words, axis=1))
    return (words + 1).astype(np.float32) * signs


class Marker(msgspec.Struct, frozen=True, eq=False):
    """A mark is a keyed byte for one column's value, or 0 for a value that means nothing."""

    columns: np.ndarray
    telling: np.ndarray  # columns x 256 hashes, flattened: 0 for a common one
    bounds: np.ndarray  # each column's least and greatest value, where shifted ones get clipped
    weights: np.ndarray  # how rarely two marks in a column agree, in half decades
    chances: np.ndarray  # that the marks which two honest rows share weigh at least so much

    @classmethod
    def fit(cls, rows: np.ndarray, fleets: list[np.ndarray], rng: np.random.Generator) -> Marker:
        """Each of `fleets` holds rows under one shift, which can make their values agree."""
        columns = rng.permutation(rows.shape[1])[: 3 * MAX_MARKS]
        values = rows[:, columns]
        counts = np.array([np.bincount(hashes, minlength=256) for hashes in _hash(values).T])
        telling = counts <= max(COMMON * len(rows), 3)
        counts *= telling
        marked = counts.sum(1)
        rarity = -np.log10(np.maximum((counts * (counts - 1)).sum(1) / (marked**2 + 1), 1 / 256))
        best = np.argsort(-rarity * marked, kind="stable")[:MAX_MARKS]
        best = best[marked[best] > 0.1 * len(rows)]
        best = best[: len(best) // 2 * 2 * (len(best) >= MIN_MARKS)]
        bounds = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])[:, best]
        codes = telling[best].ravel().astype(np.uint8)
        weights = np.round(2 * rarity[best]).astype(np.uint8)
        marker = cls(columns[best], codes, bounds, weights, np.ones(1))
        if not len(best):
            return marker
        table = marker.draw(rng)
        tails = [marker._tail(marker.marks(table, some[:SAMPLE])) for some in (rows, *fleets)]
        chances = np.max(tails, axis=0).clip(RAREST)
        chances[:LEAST_SHARED] = 1
        return msgspec.structs.replace(marker, chances=chances)

    def draw(self, generator: np.random.Generator) -> np.ndarray:
        """The secret table from hashes to marks."""
        order = generator.bit_generator.random_raw((len(self.columns), 256)).argsort()
        return np.maximum(order, 1).astype(np.uint8).ravel() * self.telling

    def marks(self, table: np.ndarray, rows: np.ndarray) -> np.ndarray:
        values = rows.take(self.columns, axis=1)
        marks = table.take(_hash(values) + np.arange(0, len(table), 256))
        # A value that fills several columns is a background, which whole fleets of devices share.
        ordered = np.sort(values, axis=1)
        fills = np.where(ordered[:, 2:] == ordered[:, :-2], ordered[:, 2:], np.float32("nan"))
        lowest = np.fmin.reduce(fills, axis=1, keepdims=True)
        highest = np.fmax.reduce(fills, axis=1, keepdims=True)
        inside = (values > self.bounds[0]) & (values < self.bounds[1])
        marks *= inside & (values != lowest) & (values != highest)
        return marks

    def shared(self, marks: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The weight of the marks in common: rows x marks against rows x candidates x marks."""
        equal = (others == marks[:, None]).view(np.uint8)
        return np.einsum("ijk,ik->ij", equal, (marks > 0) * self.weights)

    def _tail(self, marks: np.ndarray) -> np.ndarray:
        """The share of pairs that have at least so much in common, cautiously extended."""
        marks = np.unique(marks, axis=0)
        shared = self.shared(marks, marks[None])[np.triu_indices(len(marks), 1)]
        counts = np.bincount(shared, minlength=self.weights.sum() + 1)[::-1].cumsum()[::-1] + 1.0
        far, near = (max(int((counts > least).sum()) - 1, 0) for least in (20, 600))
        near = min(near, max(far - 5, 0))
        decay = max((counts[far] / counts[near]) ** (0.7 / max(far - near, 1)), 0.45)
        extended = counts[far] * decay ** np.maximum(np.arange(len(counts)) - far, 0)
        return np.maximum(counts - 1, extended) / (len(shared) + 1)


def _hash(values: np.ndarray) -> np.ndarray:
    """A byte for each float32, blind to rounding in its last bits."""
    return ((values.view(np.uint32) + np.uint32(32)) >> np.uint32(6)) * _MIX >> np.uint32(24)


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
    def empty(cls, marker: Marker) -> MarkIndex:
        bands = min(BANDS, len(marker.columns) // 2)
        return cls(np.zeros((0, len(marker.columns)), np.uint8), np.zeros(bands << 16, np.uint16))

    def add(self, marker: Marker, first: int, marks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Remember rows numbered from `first`, which must not wrap around the memory.

        Returns how many rows back each one's closest relative is, and the weight that they share.
        """
        start, places = first % MEMORY, np.arange(len(marks))
        self.marks = grown(self.marks, start + len(marks))
        self.marks[start : start + len(marks)] = marks
        marks = self.marks[start : start + len(marks)]
        offsets = np.arange(0, len(self.table), 1 << 16)
        slots = swap_latest(self.table, marks.view("<u2")[:, : len(offsets)] + offsets, start)
        ages = (start + places[:, None] - slots) % MEMORY
        shared = marker.shared(marks, self.marks.take(slots, axis=0))
        shared *= (ages > 0) & (ages < MEMORY - 1_024)
        pick = places, shared.argmax(1)
        return ages[pick], shared[pick]

    def shared_with(self, marker: Marker, marks: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return marker.shared(marks, self.marks.take(slots[:, None] % MEMORY, axis=0))[:, 0]
