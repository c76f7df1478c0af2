"""Picks the ordinary rows from a sample of a log, which may hold attacks."""

import numpy as np

from ringfence.collusion.habitat import Regions
from ringfence.monitor.geometry import cluster, squared_distances

CORE = 0.6  # the share of rows, the densest, that is trusted at first
CLOSE = 0.2  # of the usual squared distance to the nearest earlier row
REGIONS = 8
FAMILY = 3
LEAST_PEERS, MOST_OUTLYING = 3, 0.25  # of a row's account's other rows


def ordinary(
    coords: np.ndarray, strangeness: np.ndarray, accounts: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Which rows to keep, and whether that trims honest rows' tails too.

    Honest rows are outliers or near-copies now and then, and a baseline must know how often. So a
    row is judged by its account's other rows, and by its own looks only where accounts are small.
    """
    points = np.ascontiguousarray(coords[:, :-1])
    parents, before, near, far = _spacings(points)
    tightness = before / (far + 1e-12)
    copies = (before < CLOSE * np.quantile(before[1:], 0.6)) & (
        tightness < CLOSE * np.quantile(tightness[1:], 0.6)
    )
    plain = ~copies & (strangeness <= 1)
    plain[plain] = _around_core(points[plain], near[plain])
    repeats = copies & ((accounts[parents] == accounts) | (points[parents] == points).all(1))
    close = copies & ~repeats
    close[parents[close]] = True
    outlying = ~plain & ~copies | (strangeness > 1)
    vouched = _vouched(np.unique(accounts, return_inverse=True)[1], ~repeats, close, outlying)
    for kept, trimmed in (vouched, False), (~outlying & ~_swarming(parents, copies), True):
        if kept.sum() >= max(len(kept) / 10, 20):
            return kept, trimmed
    return np.ones(len(plain), bool), True


def _vouched(
    accounts: np.ndarray, among: np.ndarray, close: np.ndarray, outlying: np.ndarray
) -> np.ndarray:
    """Rows whose account's other rows are seldom outlying, and no closer than is usual."""

    def others(flags: np.ndarray) -> np.ndarray:
        return np.bincount(accounts, flags & among)[accounts] - flags

    peers = others(among)
    judged = among & (peers >= LEAST_PEERS)
    if not judged.any():
        return judged
    closeness = others(close) / np.maximum(peers, 1)
    usual = closeness <= np.quantile(closeness[judged], 0.4)
    return judged & usual & (others(outlying) <= MOST_OUTLYING * peers)


def _swarming(parents: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Near-copies that belong to larger families than chance makes."""
    roots = np.where(copies, parents, np.arange(len(parents)))
    for _ in range(len(roots).bit_length()):
        roots = roots[roots]
    return copies & (np.bincount(roots)[roots] > FAMILY)


def _spacings(points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each row's nearest earlier row, and squared distances: to it, the tenth, a tenth of all."""
    ranks, found = [10, max(len(points) // 10, 10)], []
    for at in range(0, len(points), 500):
        squares = squared_distances(points[at : at + 500], points)
        earlier = np.tri(len(squares), len(points), at - 1, bool)
        before = np.where(earlier, squares, np.inf)
        found.append((before.argmin(1), before.min(1), *np.sort(squares)[:, ranks].T))
    return tuple(map(np.concatenate, zip(*found, strict=True)))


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
