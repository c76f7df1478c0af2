"""The features φ(x) whose outer products make up a sketch."""

import msgspec
import numpy as np

from ringfence.monitor.geometry import cluster, squared_distances

LANDMARKS = 64


class Features(msgspec.Struct, frozen=True, eq=False):
    """A Nyström map, turned so that its second moment on ordinary rows is diag(`spectrum`)."""

    landmarks: np.ndarray
    bandwidth: float
    mixing: np.ndarray
    spectrum: np.ndarray

    @classmethod
    def fit(cls, coords: np.ndarray) -> "Features":
        landmarks = np.pad(cluster(coords[:, :-1], LANDMARKS)[0], ((0, 0), (0, 1)))
        squares = squared_distances(coords, landmarks)
        bandwidth = max(float(np.median(squares.min(1))), 0.05 * float(squares.mean()), 1e-6)
        gram = np.exp(squared_distances(landmarks, landmarks).astype(float) / (-2 * bandwidth))
        values, vectors = np.linalg.eigh(gram)
        mixing = vectors / np.sqrt(np.maximum(values, 1e-4))
        mapped = np.exp(squares / (-2 * bandwidth)) @ mixing
        spectrum, turn = np.linalg.eigh(mapped.T @ mapped / len(coords))
        return cls(landmarks, bandwidth, (mixing @ turn).astype(np.float32), spectrum.clip(1e-12))

    def map(self, coords: np.ndarray) -> np.ndarray:
        return (
            np.exp(squared_distances(coords, self.landmarks) / (-2 * self.bandwidth)) @ self.mixing
        )
