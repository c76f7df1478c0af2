"""What every encoder of prepared rows offers."""

import msgspec
import numpy as np


class Encoding(msgspec.Struct, frozen=True, dict=True, eq=False):
    def assess(self, rows: np.ndarray, /) -> tuple[np.ndarray, list[np.ndarray]]:
        """Dense float32 rows whose columns have a spread of about 1, and some gauges of them.

        A gauge is at least 1 above its usual value for a flaw that distances do not show.
        """
        raise NotImplementedError

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return self.assess(rows)[0]

    def modelled(self, dense: np.ndarray) -> np.ndarray:
        """The leading columns, those in which principal axes are worth seeking."""
        return dense
