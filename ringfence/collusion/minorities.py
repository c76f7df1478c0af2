"""Kinds of row that are rare in the reference, and that a few honest accounts send all the time."""

import msgspec
import numpy as np

from ringfence.collusion.docket import Rows
from ringfence.collusion.pattern import Pattern
from ringfence.monitor.geometry import MIN_CLUSTER, cluster

RARE = 1.0  # in surprise
AS_FAR, PARALLEL = 0.7, 0.55  # a share of a pattern's mean heading, and a cosine
CLUSTERS = 200
EXCESS = 4.0
SIGHTINGS = 1_024
ROWS_AN_ACCOUNT = 8  # so that one busy account makes no excess


class Minorities(msgspec.Struct, frozen=True, eq=False):
    headings: np.ndarray  # each the mean of a cluster of rows, and not a row's own
    sizes: np.ndarray
    rows: int  # of the reference

    @classmethod
    def fit(cls, strays: np.ndarray) -> Minorities:
        """A kind's rows need not all be surprising, but those that are get finer clusters."""
        headings, sizes = strays["heading"][:0], np.zeros(0)
        rare = strays["surprise"] > RARE
        for part in strays["heading"][rare], strays["heading"][~rare]:
            if len(part) >= MIN_CLUSTER:
                centres, labels = cluster(part, CLUSTERS)
                headings = np.r_[headings, centres]
                sizes = np.r_[sizes, np.bincount(labels, minlength=len(centres))]
        return cls(headings, sizes, len(strays))

    def count_like(self, pattern: Pattern) -> float:
        lengths = np.sqrt(np.vecdot(self.headings, self.headings) * (pattern.mean @ pattern.mean))
        parallel = self.headings @ pattern.mean > PARALLEL * lengths
        return float(self.sizes[parallel & _as_far(self.headings, pattern)].sum())


class Sightings(msgspec.Struct):
    """The latest surprising rows."""

    headings: np.ndarray
    rows: np.ndarray = msgspec.field(default_factory=lambda: np.full(SIGHTINGS, -1))
    accounts: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(SIGHTINGS, np.int64))
    count: int = 0

    @classmethod
    def empty(cls, width: int) -> Sightings:
        return cls(np.zeros((SIGHTINGS, width), np.float32))

    def add(self, rows: Rows, strays: np.ndarray) -> None:
        at = np.flatnonzero(strays["surprise"] > RARE)
        places = (self.count + np.arange(len(at))) % SIGHTINGS
        self.headings[places], self.rows[places] = strays["heading"][at], rows.first + at
        self.accounts[places] = rows.accounts[at]
        self.count += len(at)

    def are_expected(self, pattern: Pattern, known: Minorities, row: int) -> bool:
        """Whether rows like the pattern's are hardly more common now than in the reference."""
        expected = known.count_like(pattern)
        if not expected:
            return False
        since = max(self.rows.min(), min(pattern.born, row - known.rows), 0)
        senders = self.accounts[(self.rows >= since) & _as_far(self.headings, pattern)]
        seen = np.minimum(np.unique(senders, return_counts=True)[1], ROWS_AN_ACCOUNT).sum()
        return bool(seen * known.rows < EXCESS * expected * (row - since))


def _as_far(headings: np.ndarray, pattern: Pattern) -> np.ndarray:
    return headings @ pattern.mean > AS_FAR * (pattern.mean @ pattern.mean)
