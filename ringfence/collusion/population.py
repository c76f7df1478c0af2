"""How much overlap is normal in the live traffic, which may have more than the reference."""

import math

import msgspec
import numpy as np

from ringfence.collusion.columns import grown
from ringfence.collusion.docket import Docket, Rows
from ringfence.collusion.neighbours import BATCH, Match

PROBATION = 5  # an account whose first rows resemble nobody's speaks for the population
CLOSE = 0.01
CLOSE_BY_CHANCE = 0.02  # the share of such rows that the linker's tolls allow for
MOST_INFLATION = 10.0


class _Rate(msgspec.Struct, array_like=True):
    """The share of recent rows that were hits."""

    horizon: float
    hits: float = 0.0
    rows: float = 0.0

    def add(self, hits: np.ndarray, among: np.ndarray) -> None:
        fade = math.exp(-len(hits) / self.horizon)
        self.hits = self.hits * fade + int(np.count_nonzero(hits & among))
        self.rows = self.rows * fade + int(np.count_nonzero(among))

    @property
    def share(self) -> float:
        return self.hits / (self.rows + 10)


class Population(msgspec.Struct):
    blemished: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, bool))
    discount: np.ndarray = msgspec.field(default_factory=lambda: np.ones(0, np.float32))
    close: _Rate = msgspec.field(default_factory=lambda: _Rate(5_000))
    settled_copies: _Rate = msgspec.field(default_factory=lambda: _Rate(300))
    all_copies: _Rate = msgspec.field(default_factory=lambda: _Rate(300))
    traffic: dict[str, _Rate] = {}  # each coalition's share of it
    pending: list[int] = []  # senders since the shares were last updated

    @property
    def inflation(self) -> float:
        return min(max(self.close.share / CLOSE_BY_CHANCE, 1), MOST_INFLATION)

    @property
    def near_limit(self) -> float:
        """Where honest callers share inputs, a near-copy may be one of those from another device."""
        share = self.settled_copies.share
        return -math.log10(share) if share > 0.03 else math.inf

    @property
    def copy_limit(self) -> float:
        """The most that an identical input can prove."""
        represented = self.settled_copies.rows > 0.1 * self.all_copies.rows
        share = (self.settled_copies if represented else self.all_copies).share
        return max(-math.log10(share + 1e-3) - 0.5, 0)

    def discounts(self, rows: Rows, docket: Docket) -> np.ndarray:
        """By account. A coalition's rows are few, so landing near one of them is the rarer."""
        self.discount = grown(self.discount, len(docket.names), 1)
        if rows.first % BATCH == 0 and self.pending:
            senders, self.pending = np.array(self.pending), []
            groups = (
                np.array([docket.coalition_of(at) for at in senders.tolist()], object)
                if docket.book.groups
                else np.full(len(senders), "", object)
            )
            self.traffic = {
                name: self.traffic.get(name) or _Rate(4_000)
                for name in docket.book.groups
                if name in self.traffic or name in groups
            }
            self.discount[senders] = 1
            for name, rate in self.traffic.items():
                rate.add(theirs := groups == name, np.ones(len(senders), bool))
                self.discount[senders[theirs]] = min(max(2 * rate.share, 0.02), 0.999)
        self.pending += rows.accounts.tolist()
        return self.discount

    def note(self, rows: Rows, match: Match, owners: np.ndarray) -> None:
        self.blemished = grown(self.blemished, len(self.discount))
        close = match.chance < CLOSE
        on_probation = rows.ordinal < PROBATION
        self.blemished[rows.accounts[on_probation & (match.chance < CLOSE / 10)]] = True
        free = (self.discount[rows.accounts] == 1) & (self.discount[owners] == 1)
        settled = free & ~on_probation & ~self.blemished[rows.accounts]
        copies = close & (match.square == 0)
        self.close.add(close & ~copies, settled)
        self.settled_copies.add(copies, settled)
        self.all_copies.add(copies, free)
