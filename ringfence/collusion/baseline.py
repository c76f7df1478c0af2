"""What chance alone does in a model's ordinary traffic."""

import msgspec
import numpy as np

from ringfence.collusion.closeness import Closeness
from ringfence.collusion.lens import Lens
from ringfence.monitor.space import Space


class Baseline(msgspec.Struct, frozen=True, eq=False):
    """Calibrated on the reference. It holds summaries of many rows, and never a row."""

    lens: Lens
    closeness: Closeness

    @classmethod
    def fit(
        cls,
        space: Space,
        prepared: np.ndarray,
        encoded: np.ndarray,
        coords: np.ndarray,
        *,
        robust: bool = False,
    ) -> "Baseline":
        order = np.random.default_rng(0).permutation(len(encoded))
        encoded, coords = encoded[order], coords[order]
        lens = Lens.fit(encoded, coords)
        traits = lens.traits(lens.draw(np.random.default_rng(0)), encoded, coords)
        return cls(lens, Closeness.fit(traits, len(lens.cells)))

    @property
    def trait_dtype(self) -> np.dtype:
        return self.lens.dtype
