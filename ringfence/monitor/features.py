"""The features φ(x) whose outer products make up a sketch."""

import msgspec
import numpy as np

from ringfence.monitor.geometry import cluster, squared_distances

LANDMARKS = 64
BANDWIDTH = 3  # in median squared distances to the nearest landmark
LINEAR_SHARE = 0.98  # of a table's variance


class Kernel(msgspec.Struct, frozen=True, eq=False):
    """Gaussian bumps on landmarks, and for tables the coordinates themselves and a constant."""

    stretch: np.ndarray  # favours the leading axes, and makes the bandwidth 1
    landmarks: np.ndarray
    usual_residual: float
    linear: bool

    @classmethod
    def fit(cls, coords: np.ndarray, linear: bool) -> Kernel:
        spread = coords[:, :-1].std(0) + 1e-6
        stretch = np.concatenate([np.sqrt(spread / spread.mean()), [1]], dtype=np.float32)
        points = (coords * stretch)[:, :-1]
        landmarks = cluster(points, LANDMARKS)[0]
        squares = squared_distances(points, landmarks)
        # Discrete rows sit right on their landmarks, so the bandwidth needs a floor.
        near = max(float(np.median(squares.min(1))), 0.01 * float(squares.mean()), 1e-6)
        scale = (2 * BANDWIDTH * near) ** -0.5
        return cls(
            stretch * scale, landmarks * scale, float(np.median(coords[:, -1])) * scale, linear
        )

    def apply(self, coords: np.ndarray) -> np.ndarray:
        stretched = coords * self.stretch
        points, landmarks = stretched[:, :-1], self.landmarks
        excess = np.maximum(stretched[:, -1] ** 2 - self.usual_residual**2, 0)
        stretched[:, -1] = 1
        # Minus the squared distances, in as few passes as can be: every row comes this way.
        bumps = stretched @ np.vstack([2 * landmarks.T, -np.vecdot(landmarks, landmarks)])
        bumps -= (np.vecdot(points, points) + excess)[:, None]
        # The floor keeps float32 away from subnormal numbers, which are slow.
        np.exp(bumps.clip(-30, 0, out=bumps), out=bumps)
        return np.concatenate([bumps, stretched], axis=1) if self.linear else bumps

    def prior(self, applied: np.ndarray) -> np.ndarray:
        """Turns the output of `apply` into features whose inner products are the kernel."""
        count = len(self.landmarks)
        wide = self.landmarks.astype(np.float64)
        values, vectors = np.linalg.eigh(np.exp(-squared_distances(wide, wide)))
        nystrom = vectors / np.sqrt(np.maximum(values, 1e-4))
        prior = np.eye(applied.shape[1])
        prior[:count, :count] = nystrom / _size(applied[:, :count] @ nystrom)
        if self.linear:
            prior[:count] *= np.sqrt(1 - LINEAR_SHARE)
            prior[count:-1] /= _size(applied[:, count:-1])
            prior[count:] *= np.sqrt(LINEAR_SHARE / 2)
        return prior


class Trends(msgspec.Struct, frozen=True, eq=False):
    """The principal coordinates as the features tell them: what a thief's copy picks up first."""

    basis: np.ndarray  # takes φ to trends, which on ordinary rows are centred and uncorrelated
    variances: np.ndarray  # they sum to 1

    @classmethod
    def fit(cls, mapped: np.ndarray, points: np.ndarray) -> Trends:
        moment = mapped.T @ mapped / len(mapped) + 1e-6 * np.eye(mapped.shape[1])
        slopes = np.linalg.solve(moment, mapped.T @ points / len(mapped))
        told = (mapped - mapped.mean(0)) @ slopes
        variances, turn = np.linalg.eigh(told.T @ told / len(told))
        # Classes tend to differ along the leading axes, so each axis is weighted by its variance.
        variances = np.maximum(variances, 1e-12)
        total = variances @ variances
        slopes = slopes @ turn * np.sqrt(variances / total)
        return cls(np.vstack([slopes, -mapped.mean(0) @ slopes]), variances**2 / total)


class Features(msgspec.Struct, frozen=True, eq=False):
    """A Nyström map, turned so that its second moment on ordinary rows is diag(`spectrum`).

    A constant follows it, through which a sketch also holds the mean of its rows.
    """

    kernel: Kernel
    mixing: np.ndarray
    spectrum: np.ndarray
    mean: np.ndarray
    trends: Trends
    lean: float = 1  # see `knowledge.calibrated`
    unseen: float = 0  # share of a new row's variance that the principal axes leave out

    @classmethod
    def fit(cls, coords: np.ndarray, linear: bool) -> Features:
        """Far-away probes miss every landmark, yet they solve a linear model: hence `linear`."""
        kernel = Kernel.fit(coords, linear)
        applied = kernel.apply(coords)
        prior = kernel.prior(applied)
        mapped = applied @ prior
        spectrum, turn = np.linalg.eigh(mapped.T @ mapped / len(mapped))
        kept = spectrum > 1e-9
        mixing, turned = (prior @ turn[:, kept]).astype(np.float32), mapped @ turn[:, kept]
        trends = Trends.fit(turned, coords[:, :-1])
        return cls(kernel, mixing, spectrum[kept], turned.mean(0), trends)

    def map(self, coords: np.ndarray) -> np.ndarray:
        mapped = np.ones((len(coords), len(self.spectrum) + 1), np.float32)
        np.matmul(self.kernel.apply(coords), self.mixing, out=mapped[:, :-1])
        return mapped


def _size(rows: np.ndarray) -> float:
    return float(np.sqrt(np.vecdot(rows, rows).mean())) or 1.0
