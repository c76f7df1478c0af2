"""Where ordinary inputs lie, and how far outside that a row is."""

import msgspec
import numpy as np


class Support(msgspec.Struct, frozen=True, eq=False):
    whiten: np.ndarray
    limit: float

    @classmethod
    def fit(cls, coords: np.ndarray) -> "Support":
        power = np.mean(coords**2, axis=0)
        whiten = 1 / (power + 0.05 * power.mean() + 1e-6)
        whiten[-1] *= len(power) / 2
        return cls(whiten, float(np.quantile(np.sqrt(coords**2 @ whiten), 0.999)) * 1.1 + 1e-6)

    def strangeness(self, coords: np.ndarray) -> np.ndarray:
        return np.sqrt(coords**2 @ self.whiten) / self.limit
