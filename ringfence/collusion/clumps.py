"""Tells rows that lie in separate clumps from rows that thin out smoothly."""

import numpy as np

from ringfence.monitor.geometry import squared_distances

MOST_ROWS = 4_000
SIZES = np.array([2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128])
GAP = 2.3  # a ratio of radii; natural clusters, such as one letter's in one font, reach about 2
# Accounts of one kind hold their surroundings too, and seldom reach a contrast of 4.
CONTRAST, SCATTERED_GAP = 5.0, 1.45
LEAST_SCATTERED = 300  # rows
CORE = 4
BLUR = 1e-4  # a squared distance, so that identical rows have a ratio


def least_gap(points: np.ndarray, others: np.ndarray, members: np.ndarray, near: float) -> float:
    """A small gap will do where a group's `near` share of rows is far above that further off."""
    if members.sum() < LEAST_SCATTERED or not len(points):
        return GAP
    step = len(others) // (2 * MOST_ROWS) + 1
    others, members = others[::step], members[::step]
    outer = max(int(members.sum()) // 4, 2)
    order = squared_distances(points, others).argpartition([outer // 2, outer])
    around = members[order[:, outer // 2 : outer]].mean()
    return SCATTERED_GAP if near > CONTRAST * around else GAP


def in_clumps(
    points: np.ndarray, others: np.ndarray, ignored: np.ndarray, gap: float = GAP
) -> np.ndarray:
    """Whether each point lies among some others, with a wide gap before as many more."""
    sizes = SIZES[: np.searchsorted(SIZES, len(others) / 10, "right")]
    if not len(sizes) or not len(points):
        return np.zeros(len(points), bool)
    squares = squared_distances(points, others) + BLUR
    np.copyto(squares, squares.max(), where=ignored)
    # The nearest one's own neighbours say how wide its clump is.
    widths = np.partition(squared_distances(others[squares.argmin(1)], others), CORE)[:, CORE]
    squares.sort()
    apart = (squares[:, 2 * sizes - 1] > gap**2 * squares[:, sizes - 1]).any(1)
    return apart & (squares[:, 0] < GAP**2 * (widths + BLUR))
