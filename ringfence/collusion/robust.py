"""Picks the ordinary rows from a sample of a log, which may hold attacks."""

import numpy as np

from ringfence.collusion.habitat import Regions
from ringfence.monitor.geometry import cluster, squared_distances

CORE = 0.6  # the share of rows, the densest, that is trusted at first
CLOSE = 0.2  # of the usual squared distance to the nearest earlier row
REGIONS = 8


def ordinary(coords: np.ndarray, strangeness: np.ndarray) -> np.ndarray:
    """False for strange rows, near-copies of earlier ones, and those outside the dense part."""
    points = np.ascontiguousarray(coords[:, :-1])
    before, near, far = _spacings(points)
    tightness = before / (far + 1e-12)
    copies = (before < CLOSE * np.quantile(before[1:], 0.6)) & (
        tightness < CLOSE * np.quantile(tightness[1:], 0.6)
    )
    kept = ~copies & (strangeness <= 1)
    kept[kept] = _around_core(points[kept], near[kept])
    return kept if kept.sum() >= max(len(kept) / 4, 20) else np.ones(len(kept), bool)


def _spacings(points: np.ndarray) -> np.ndarray:
    """Squared distances to the nearest earlier row, the tenth nearest, and a tenth of the way."""
    ranks, found = [10, max(len(points) // 10, 10)], []
    for at in range(0, len(points), 500):
        squares = squared_distances(points[at : at + 500], points)
        earlier = np.tri(len(squares), len(points), at - 1, bool)
        before = squares.min(1, initial=np.inf, where=earlier)
        found.append(np.column_stack([before, np.sort(squares)[:, ranks]]))
    return np.concatenate(found).T


def _around_core(points: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Made-up inputs are spread thinly, so a fit to the densest rows leaves out even many."""
    regions = min(len(points) // (4 * points.shape[1] + 40), REGIONS)
    if not regions:
        return np.ones(len(points), bool)
    core = spacing <= np.quantile(spacing, CORE)
    for _ in range(4):
        radius = Regions.fit(points[core], cluster(points[core], regions)[1]).locate(points)[2]
        middle, upper = np.quantile(radius[core], [0.5, 0.75])
        core = radius <= middle + 4 * (upper - middle)
    return core
