"""Locality-sensitive hashing by random grids (Datar et al. 2004), sized to the reference."""

import msgspec
import numpy as np

PROJECTIONS = 10
# The share of unrelated pairs that meet in each grid. Coarse ones catch loose copies of recent
# rows, and fine ones close copies of old rows.
COLLISIONS = (1e-3, 3e-4, 2e-4, 1e-4, 5e-5, 2e-5, 4e-6)


class Grids(msgspec.Struct, frozen=True, eq=False):
    planes: np.ndarray
    offsets: np.ndarray
    multipliers: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray, rng: np.random.Generator) -> Grids:
        shape = len(COLLISIONS), PROJECTIONS
        planes = rng.standard_normal((points.shape[1], *shape))
        one, other = points[rng.integers(len(points), size=(2, 20_000))]
        distances = np.linalg.norm(one - other, axis=1)
        counts, edges = np.histogram(np.log(np.r_[distances[distances > 1e-3], 1.0]), 64)
        widths = np.geomspace(1e-3, 4, 200)
        meeting = _meeting(widths[:, None] / np.exp(edges[1:])) ** PROJECTIONS @ counts
        planes /= np.interp(COLLISIONS, meeting / counts.sum(), widths)[:, None]
        multipliers = np.zeros((*shape, shape[0]))
        multipliers[range(shape[0]), :, range(shape[0])] = rng.integers(1 << 28, size=shape)
        return cls(
            planes.reshape(len(planes), -1).astype(np.float32),
            rng.random(planes[0].size, np.float32),
            multipliers.reshape(-1, shape[0]),
        )

    def hash(self, points: np.ndarray) -> np.ndarray:
        """One uint64 a row and grid."""
        boxes = np.floor(points @ self.planes + self.offsets)
        return ((boxes + 1) @ self.multipliers).view(np.uint64) >> np.uint64(8)


def _meeting(width: np.ndarray) -> np.ndarray:
    """The chance that two points 1 apart share an interval of a random projection."""
    gaps = np.linspace(0.01, 4, 100)
    density = np.exp(-(gaps**2) / 2)
    return np.maximum(1 - gaps / width[..., None], 0) @ (density / density.sum())
