"""The map from an encoded input to its traits, apart from the secret that it is used with."""

from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.collusion.marks import Marker, values_of
from ringfence.monitor.geometry import cluster
from ringfence.monitor.space import GAUGE_SCALE

MAX_DIMS = 48
MAX_CELLS = 32
ROWS_A_CELL = 100
FARTHEST = 1e3  # in units; fits a float16
FINEST = 1e-6  # a squared distance that float16 can tell from 0


class Secret(NamedTuple):
    sketch: np.ndarray
    multipliers: np.ndarray
    marks: np.ndarray


class Lens(msgspec.Struct, frozen=True, dict=True, eq=False):
    """A row's `point` is its principal coordinates under a random sketch of the whole row.

    The coordinates ignore jitter, and the sketch sees what they leave out, such as rare words.
    Two unrelated points are about 1 apart.
    """

    dims: int
    centre: np.ndarray  # of the encoded rows
    scale: float
    sketch_weight: float
    cells: np.ndarray  # centres of regions, in coordinates
    usual: np.ndarray  # each encoded column's most common value
    grain: float  # the squared distance below which rounding can stop a search
    marker: Marker

    @classmethod
    def fit(cls, encoded: np.ndarray, coords: np.ndarray, marker: Marker, text: bool) -> Lens:
        inner = coords[:, :-1]
        seen, whole = float(inner.var(0).sum()), float(encoded.var(0).sum())
        weight = 0.5 * max(0.0, 1 - seen / whole) if whole else 0.0
        dims = max(inner.shape[1], min(MAX_DIMS, encoded.shape[1]))
        scale = 1 / (np.sqrt(2 * (seen + weight * whole)) or 1.0)
        cells, _ = cluster(inner[:5_000], int(np.clip(len(inner) // ROWS_A_CELL, 1, MAX_CELLS)))
        sketch_weight = float(np.sqrt(weight / dims) * scale)
        grain = np.inf if text else max(_grain(encoded[:, :-1]) / (2 * whole or 1), FINEST)
        centre, usual = encoded.mean(0), _modes(encoded[:256])
        return cls(dims, centre, float(scale), sketch_weight, cells, usual, grain, marker)

    @property
    def unit(self) -> float:
        """The squared length of the smallest step."""
        return self.grain / len(self.centre) if self.grain < np.inf else 0.0

    @cached_property
    def dtype(self) -> np.dtype:
        point, marks = ("point", "<f2", (self.dims,)), ("marks", "u1", (len(self.marker.columns),))
        return np.dtype(
            [("digest", "<u8"), point, marks, ("gauge", "<f2"), ("plain", "<u2"), ("cell", "u1")]
        )

    @cached_property
    def _cell_planes(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ascontiguousarray(self.cells.T), np.vecdot(self.cells, self.cells) / 2

    def draw(self, generator: np.random.Generator) -> Secret:
        # The raw stream of a bit generator is stable across numpy's versions.
        raw = generator.bit_generator.random_raw((len(self.centre), self.dims + 1))
        signs = (raw[:, 1:] & 1).astype(np.float32) * 2 - 1
        return Secret(
            signs * np.float32(self.sketch_weight),
            raw[:, 0] | np.uint64(1),
            self.marker.draw(generator),
        )

    def traits(
        self, secret: Secret, prepared: np.ndarray, encoded: np.ndarray, coords: np.ndarray
    ) -> np.ndarray:
        inner = coords[:, :-1]
        points = (encoded - self.centre) @ secret.sketch
        points[:, : inner.shape[1]] += inner * self.scale
        planes, offsets = self._cell_planes
        traits = np.empty(len(encoded), self.dtype)
        traits["digest"] = np.einsum("ij,j->i", encoded.view(np.uint32), secret.multipliers)
        np.maximum(points, -FARTHEST, out=points)
        traits["point"] = np.minimum(points, FARTHEST, out=points)
        traits["gauge"] = gauge_of(encoded)
        traits["plain"] = (encoded == self.usual).sum(1, dtype=np.uint16)
        traits["cell"] = (inner @ planes - offsets).argmax(1)
        if len(secret.marks):
            traits["marks"] = self.marker.marks(secret.marks, values_of(prepared, encoded))
        return traits


def gauge_of(encoded: np.ndarray) -> np.ndarray:
    """The encoder's own measure of oddness, such as how rare a text's words are."""
    return np.minimum(encoded[:, -1] / GAUGE_SCALE, FARTHEST)


def _grain(rows: np.ndarray) -> float:
    """A squared step of one unit in every column, in the units of the finest column."""
    sample = rows[:2_000, :: rows.shape[1] // 200 + 1]
    steps = np.diff(np.sort(sample, axis=0), axis=0)
    units = [np.median(column[column > 0]) for column in steps.T if column.any()]
    return float(min(units, default=0)) ** 2 * rows.shape[1]


def _modes(rows: np.ndarray) -> np.ndarray:
    """Each column's value that a tenth of the rows share, or NaN."""
    ordered = np.sort(rows, axis=0)
    at = np.arange(len(rows))[:, None]
    starts = np.where(ordered != np.roll(ordered, 1, axis=0), at, 0)
    runs = at - np.maximum.accumulate(starts) + 1
    modes = ordered[runs.argmax(0), np.arange(rows.shape[1])]
    return np.where(runs.max(0) >= max(3, len(rows) // 10), modes, np.float32("nan"))
