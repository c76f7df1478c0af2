"""How often two unrelated reference rows lie within a given distance, region by region."""

import msgspec
import numpy as np

from ringfence.collusion.lens import Lens
from ringfence.monitor.geometry import squared_distances

BINS = 256
_FIRST_BIN = (127 - 24) << 3  # eight bins an octave of squared distance, from 2^-24 up
MAX_ROWS = 4_000
TRUSTED_PAIRS = 20
LEAST_DIMENSION, MAX_DIMENSION = 1.0, 14.0
STRAY_PAIRS = 4  # a duplicate or two, each counted from both ends, must not set the whole tail
RAREST = 1e-12


def bin_of(squares: np.ndarray) -> np.ndarray:
    """A float32's leading bits are its logarithm."""
    return np.minimum(np.maximum((squares.view(np.int32) >> 20) - _FIRST_BIN, 0), BINS - 1)


UPPER_EDGES = ((np.arange(BINS, dtype=np.int32) + _FIRST_BIN + 1) << 20).view(np.float32)


class Closeness(msgspec.Struct, frozen=True, eq=False):
    near: np.ndarray  # cells x bins: the chance of a different row at most that far away
    same: np.ndarray  # by cell: the chance of an identical row
    shares: np.ndarray  # of the reference, by cell

    @classmethod
    def fit(cls, traits: np.ndarray, lens: Lens, numbers: int, thinned: bool) -> Closeness:
        """Rows that are close differ only in their `numbers`, and not in their categories.

        When the closest pairs were `thinned` out, the tail is drawn in from further off.
        """
        traits, cells = traits[:MAX_ROWS], len(lens.cells)
        points, digests = traits["point"].astype(np.float32), traits["digest"].copy()
        sizes = np.bincount(traits["cell"], minlength=cells)
        counts, twins = np.zeros((cells, BINS)), np.zeros(cells)
        for cell in np.flatnonzero(sizes):
            inside = traits["cell"] == cell
            differ = digests[inside, None] != digests
            bins = bin_of(squared_distances(points[inside], points)[differ])
            counts[cell] = np.bincount(bins, minlength=BINS).cumsum()
            twins[cell] = differ.size - len(bins) - sizes[cell]
        pairs = np.maximum(sizes, 1) * len(traits)
        # All cells together see much further into the tail than any one does.
        pooled = counts.sum(0)
        # A small reference shows only coarse distances, at which data has more dimensions.
        caution = float(np.interp(np.log10(len(traits)), (2, 3), (0.7, 1)))
        dimension = max(caution * min(_dimension(pooled), 0.7 * numbers), LEAST_DIMENSION)
        near = np.array([_extend(curve, min(dimension, _dimension(curve))) for curve in counts])
        near = np.maximum(near / pairs[:, None], _extend(pooled, dimension) / len(traits) ** 2 / 2)
        if thinned:
            drawn = _extend(pooled, _dimension(pooled, len(traits)), len(traits))
            near = np.maximum(near, drawn / len(traits) ** 2)
        near[sizes == 0] = near.max(0)
        # Whole numbers come no nearer than one unit, however near to an average they seem.
        near = np.maximum(near, near[:, bin_of(np.array([lens.unit], np.float32))])
        return cls(
            near.clip(RAREST, 1).astype(np.float32),
            (twins / pairs).clip(RAREST, 1).astype(np.float32),
            ((sizes + 1) / (sizes + 1).sum()).astype(np.float32),
        )

    def squared_radius(self, chance: float) -> np.ndarray:
        """By cell: how near a different row comes with at most this chance."""
        return np.r_[np.float32(0), UPPER_EDGES][(self.near <= chance).sum(1)]


def _dimension(counts: np.ndarray, pairs: int = TRUSTED_PAIRS) -> float:
    """A cautious exponent for how a cumulative count of pairs grows with their distance."""
    low, high = np.searchsorted(counts, [pairs, 10 * pairs])
    widening = np.log(2) / 16 * max(int(high - low), 1)
    return float(np.clip(0.8 * np.log(10) / widening, LEAST_DIMENSION, MAX_DIMENSION))


def _extend(counts: np.ndarray, dimension: float, pairs: int = TRUSTED_PAIRS) -> np.ndarray:
    """Continue a cumulative count below the closest pairs seen, as a power law."""
    if counts[-1] < pairs:
        return np.full(BINS, np.inf)
    trusted = UPPER_EDGES[np.searchsorted(counts, pairs)]
    shrunk = np.minimum(UPPER_EDGES / trusted, 1).astype(np.float64)
    return np.maximum(counts - STRAY_PAIRS, pairs * shrunk ** (dimension / 2))
