"""Rows of queries in columns: what the Monitor and the linker read."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

# A numeric array with one row a query, a 1-D object array of texts, a 2-D object array of mixed
# cells in the reference's column order, or columns by name.
Inputs = np.ndarray | Mapping[str, np.ndarray]


def arrays_of(inputs: Inputs) -> Iterable[np.ndarray]:
    return [inputs] if isinstance(inputs, np.ndarray) else inputs.values()


def count_rows(inputs: Inputs) -> int:
    return len(next(iter(inputs.values()), ())) if isinstance(inputs, Mapping) else len(inputs)


@dataclass(frozen=True, slots=True)
class Queries:
    """Answered rows of one model under one profile, roughly in time order."""

    model: str
    ts: np.ndarray  # float64 seconds since the epoch
    account: np.ndarray  # object array of str
    signals: np.ndarray  # uint64, rows x (network, client, payment); 0 is none
    noise: np.ndarray  # float32
    coords: np.ndarray  # float32, from `Space.project`
    traits: np.ndarray  # structured, from `Fingerprinter.traits`
    off_support: np.ndarray  # bool: strange or derived

    def __len__(self) -> int:
        return len(self.ts)

    def select(self, rows: np.ndarray) -> Queries:
        return Queries(
            self.model,
            self.ts[rows],
            self.account[rows],
            self.signals[rows],
            self.noise[rows],
            self.coords[rows],
            self.traits[rows],
            self.off_support[rows],
        )
