"""Kinds of row that are rare in the reference, and that a few honest accounts send all the time."""

import msgspec
import numpy as np

from ringfence.collusion.docket import Rows
from ringfence.collusion.habitat import stray_dtype
from ringfence.collusion.pattern import Pattern, likeness
from ringfence.monitor.geometry import MIN_CLUSTER, squared_distances

RARE = 1.0  # in surprise
ALIKE = 0.7  # of a member's typical likeness, since averaging shortens a heading
EXCESS = 4.0
SIGHTINGS = 1_024
ROWS_AN_ACCOUNT = 8  # so that one busy account makes no excess


class Minorities(msgspec.Struct, frozen=True, eq=False):
    strays: np.ndarray  # each heading is the mean of a few like ones, and not a row's own
    rows: int  # of the reference

    @classmethod
    def fit(cls, strays: np.ndarray) -> "Minorities":
        rare = strays[strays["surprise"] > RARE]
        if len(rare) < MIN_CLUSTER:
            return cls(rare[:0], len(strays))
        headings = rare["heading"].copy()
        alike = squared_distances(headings, headings).argsort()[:, :MIN_CLUSTER]
        rare["heading"] = headings[alike].mean(1)
        return cls(rare, len(strays))


class Sightings(msgspec.Struct):
    """The latest surprising rows."""

    strays: np.ndarray
    rows: np.ndarray = msgspec.field(default_factory=lambda: np.full(SIGHTINGS, -1))
    accounts: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(SIGHTINGS, np.int64))
    count: int = 0

    @classmethod
    def empty(cls, width: int) -> "Sightings":
        return cls(np.zeros(SIGHTINGS, stray_dtype(width)))

    def add(self, rows: Rows, strays: np.ndarray) -> None:
        at = np.flatnonzero(strays["surprise"] > RARE)
        places = (self.count + np.arange(len(at))) % SIGHTINGS
        self.strays[places], self.rows[places] = strays[at], rows.first + at
        self.accounts[places] = rows.accounts[at]
        self.count += len(at)

    def are_expected(self, pattern: Pattern, known: Minorities, row: int) -> bool:
        """Whether rows like the pattern's are hardly more common now than in the reference."""
        expected = np.count_nonzero(_like(known.strays, pattern)) - 1
        if expected <= 0:
            return False
        since = max(self.rows.min(), min(pattern.born, row - known.rows), 0)
        senders = self.accounts[(self.rows >= since) & _like(self.strays, pattern)]
        seen = np.minimum(np.unique(senders, return_counts=True)[1], ROWS_AN_ACCOUNT).sum()
        return bool(seen * known.rows < EXCESS * expected * (row - since))


def _like(strays: np.ndarray, pattern: Pattern) -> np.ndarray:
    return likeness(strays, pattern.directions) > ALIKE * pattern.typical
