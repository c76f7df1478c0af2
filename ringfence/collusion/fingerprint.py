"""Reduces an input to the few keyed numbers that the linker compares."""

import numpy as np

from ringfence.collusion.baseline import Baseline
from ringfence.keys import Key
from ringfence.monitor.space import Space


class Fingerprinter:
    def __init__(self, space: Space, baseline: Baseline, key: Key) -> None:
        self._lens = baseline.lens
        self._secret = baseline.lens.draw(key.generator("fingerprint"))

    def traits(self, prepared: np.ndarray, encoded: np.ndarray, coords: np.ndarray) -> np.ndarray:
        """One record of `Baseline.trait_dtype` a row."""
        return self._lens.traits(self._secret, prepared, encoded, coords)
