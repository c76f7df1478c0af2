"""How much overlap is normal in the live traffic, which may have more than the reference."""

import math

import msgspec
import numpy as np

from ringfence.collusion.columns import grown
from ringfence.collusion.docket import Rows
from ringfence.collusion.neighbours import Match

PROBATION = 5  # an account whose first rows resemble nobody's speaks for the population
LEVELS = np.array([1e-8, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1])
BY_CHANCE = 2.0  # the best of many earlier rows reaches a level this many times too often
LEAST_INFLATION, MOST_INFLATION = 1.3, 30.0
QUORUM = 10  # settled accounts, before which nothing is known of how usual copies are
SHARING = 0.03  # of rows, identical to another account's
MUCH_TRAFFIC = 0.2
FAST = 300  # rows over which a rate fades
HORIZONS = np.array([[20_000], [2_000]])  # likewise, for rare levels and for a sudden change


class _Rate(msgspec.Struct, array_like=True):
    """The share of recent rows that were hits."""

    hits: float = 0.0
    rows: float = 0.0

    def add(self, hits: np.ndarray, among: np.ndarray) -> None:
        fade = math.exp(-len(hits) / FAST)
        self.hits = self.hits * fade + int(np.count_nonzero(hits & among))
        self.rows = self.rows * fade + int(np.count_nonzero(among))

    @property
    def share(self) -> float:
        return self.hits / (self.rows + 3)


class Population(msgspec.Struct):
    blemished: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, bool))
    counts: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((2, len(LEVELS) + 1)))
    inflation: float = LEAST_INFLATION
    settlers: int = 0
    settled_copies: _Rate = msgspec.field(default_factory=_Rate)
    all_copies: _Rate = msgspec.field(default_factory=_Rate)
    varied: _Rate = msgspec.field(default_factory=_Rate)  # rows that vary their account's own

    @property
    def near_limit(self) -> float:
        """Where honest callers share inputs, a near-copy may be one from another device."""
        share = self._copies
        return max(-math.log10(share) - 1, 0) if share > SHARING else math.inf

    @property
    def crowd_limit(self) -> float:
        """The same for an input that many vary, which may be one that honest callers share."""
        share = self._copies
        return 1 - math.log10(share) if share > SHARING else math.inf

    @property
    def copy_limit(self) -> float:
        """The most that an identical input can prove."""
        limit = -math.log10(self._copies + 1e-3) - 0.6
        return limit if self.settlers >= QUORUM else min(limit, 0)

    @property
    def shares_a_stock(self) -> bool:
        return self._copies > MUCH_TRAFFIC

    @property
    def _copies(self) -> float:
        """The share of honest rows that are identical to another account's."""
        known = self.settlers >= QUORUM and self.settled_copies.rows > 0.1 * self.all_copies.rows
        return (self.settled_copies if known else self.all_copies).share

    @property
    def many_vary(self) -> bool:
        return self.varied.share > MUCH_TRAFFIC

    def calibrate(
        self, rows: Rows, match: Match, own: np.ndarray, varied: np.ndarray, accused: np.ndarray
    ) -> np.ndarray:
        """Each match's chance, raised to what settled accounts show.

        `own` rows resemble their own account's, and `varied` ones surely and not exactly.
        """
        self.blemished = grown(self.blemished, len(accused))
        chance = np.where(own, np.inf, match.chance)
        on_probation = rows.ordinal < PROBATION
        self.blemished[rows.accounts[on_probation & (chance < 1e-3)]] = True
        free = ~(accused[rows.accounts] | accused[match.account])
        settled = free & ~(on_probation | self.blemished[rows.accounts])
        self.settlers += int(np.count_nonzero(settled & (rows.ordinal == PROBATION)))
        copies = (chance < 0.01) & (match.square == 0)
        self.settled_copies.add(copies, settled)
        self.all_copies.add(copies, free)
        self.varied.add(varied, np.ones(len(own), bool))

        inflations = np.maximum(*map(_inflations, self.counts))
        self.inflation = float(inflations[3])
        level = LEVELS.searchsorted(chance)
        self.counts *= np.exp(-len(chance) / HORIZONS)
        self.counts += np.bincount(level[settled & ~copies], minlength=len(LEVELS) + 1)
        return chance * np.exp(np.interp(np.log(chance), np.log(LEVELS), np.log(inflations)))


def _inflations(counts: np.ndarray) -> np.ndarray:
    """How many times too often settled accounts reach each level.

    A diluted ring reaches the lowest levels alone, and a poor baseline all of them in turn. So
    a large inflation is believed only as far as it continues the trend of the upper levels.
    """
    total, (rarer, commoner) = counts.sum() + 100, counts[2:4]
    falls = min(_at_least(rarer) / (commoner + 1), 1) ** np.log10(LEVELS[2] / LEVELS).clip(0)
    trend = _at_least(rarer) * falls / total / LEVELS
    seen = _at_least(counts.cumsum()[:-1]) / total / LEVELS / BY_CHANCE
    inflations = np.clip(seen, LEAST_INFLATION, np.maximum(trend, MOST_INFLATION))
    inflations[0] = max(min(seen[0], trend[0]), inflations[1])
    return inflations


def _at_least(counts: np.ndarray) -> np.ndarray:
    return np.maximum(counts - 2 * np.sqrt(counts), 0)
