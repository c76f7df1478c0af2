"""Principal axes and cluster centres, with numpy alone so that fitting starts quickly."""

import numpy as np

MIN_CLUSTER = 3  # a smaller cluster's centre would give away a reference row


def principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` orthonormal columns, by randomised subspace iteration (Halko et al. 2011)."""
    width = centred.shape[1]
    span = (
        np.eye(width, dtype=np.float32) if width <= 2 * count + 16 else _span(centred, count + 16)
    )
    inner = (centred @ span).astype(np.float64)
    variances, axes = np.linalg.eigh(inner.T @ inner)
    kept = min(count, max(1, int((variances > 1e-6 * variances[-1]).sum())))
    largest = axes[:, ::-1][:, :kept]
    return np.ascontiguousarray(span @ largest, np.float32)


def _span(centred: np.ndarray, count: int) -> np.ndarray:
    span = np.random.default_rng(0).standard_normal((centred.shape[1], count), np.float32)
    for _ in range(3):
        span = np.linalg.qr(centred.T @ (centred @ span))[0]
    return span


def project(centred: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Coordinates along `axes`, which span the leading columns, then the length of the rest."""
    inner = centred[:, : len(axes)] @ axes
    rest = np.vecdot(centred, centred) - np.vecdot(inner, inner)
    return np.concatenate([inner, np.sqrt(np.maximum(rest, 0))[:, None]], axis=1)


def squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    squares = rows @ (-2 * centres.T)
    squares += np.vecdot(rows, rows)[:, None]
    squares += np.vecdot(centres, centres)
    return np.maximum(squares, 0, out=squares)


def cluster(rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """k-means: at most `count` centres, and the nearest one to each row."""
    distinct = rows[np.unique(rows[:, 0], return_index=True)[1]]
    centres = np.random.default_rng(0).permutation(distinct)[: max(1, min(count, len(rows) // 5))]
    for _ in range(10):
        members = np.eye(len(centres), dtype=np.float32)[_nearest(rows, centres)]
        sizes = members.sum(0)
        kept = sizes >= min(MIN_CLUSTER, sizes.max())
        centres = (members.T @ rows)[kept] / sizes[kept, None]
    return centres, _nearest(rows, centres)


def _nearest(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return squared_distances(rows, centres).argmin(1)
