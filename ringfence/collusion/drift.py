"""Established accounts as witnesses: what they do too is drift, and no sign of a ring."""

import math

import msgspec
import numpy as np

from ringfence.collusion.columns import grown
from ringfence.collusion.docket import Rows
from ringfence.collusion.habitat import stray_dtype
from ringfence.collusion.pattern import Pattern, likeness

SEATS = 512
PROBATION = 5  # first rows, which must be ordinary on the whole
SURPRISING = 1.3  # one honest row in twenty
EXPECTED = 0.06  # the share of such rows above which surprise is lowered
FAR = 3.0  # one in a thousand
LEVELS = np.array([-np.inf, SURPRISING, FAR, FAR + 0.4, FAR + 1, FAR + 2])  # of `_extremity`
HORIZON = 4_000  # rows
LOUDEST = 2  # seats whose votes are left out
HEARING = 100  # rows
PANEL, QUORUM = 32, 13  # the latest witnesses, who decide on drift
DRIFT_BEGINS, DRIFT_ENDS = 0.45, 0.08
COMMONPLACE = 0.01  # of the witnesses


class Witnesses(msgspec.Struct):
    """The latest row of each of some established accounts."""

    strays: np.ndarray
    heard: np.ndarray  # row numbers; -1 is an empty seat
    accounts: np.ndarray
    doubt: np.ndarray  # by account: the surprise in its first rows
    # How many rows reached each level. By seat, so that an accused witness's can be struck out.
    votes: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((SEATS, len(LEVELS))))
    tally: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(len(LEVELS)))
    drifting: bool = False

    @classmethod
    def empty(cls, width: int) -> Witnesses:
        strays, seats = np.zeros(SEATS, stray_dtype(width)), np.full(SEATS, -1)
        return cls(strays, seats, seats.copy(), np.zeros(0, np.float32))

    @property
    def have_spoken(self) -> bool:
        return bool(self.tally[0] >= HEARING)

    def hear(self, rows: Rows, strays: np.ndarray, copied: np.ndarray, accused: np.ndarray) -> bool:
        """True when drift has just begun."""
        self.doubt = grown(self.doubt, int(rows.accounts.max()) + 1)
        early = rows.ordinal < PROBATION
        np.add.at(self.doubt, rows.accounts[early], strays["surprise"][early])
        ordinary = self.doubt[rows.accounts] < 0.75 * PROBATION
        at = np.flatnonzero(~early & ordinary & ~accused[rows.accounts])
        self._count(rows.accounts, strays, at[~copied[at]], accused)
        if not len(at):
            return False
        seats = rows.accounts[at] % SEATS
        self.strays[seats], self.heard[seats] = strays[at], rows.first + at
        self.accounts[seats] = rows.accounts[at]
        if not self.drifting and strays["surprise"][at].max() < SURPRISING:
            return False
        panel = self._panel(4 * PANEL if self.drifting else PANEL)
        share = np.count_nonzero(panel["surprise"] >= SURPRISING) / max(len(panel), QUORUM)
        was = self.drifting
        self.drifting = bool(share >= (DRIFT_ENDS if was else DRIFT_BEGINS))
        return self.drifting and not was

    def _count(
        self, accounts: np.ndarray, strays: np.ndarray, at: np.ndarray, accused: np.ndarray
    ) -> None:
        self.votes *= math.exp(-len(strays) / HORIZON)
        self.votes[accused[self.accounts] & (self.heard >= 0)] = 0
        reached = LEVELS.searchsorted(_extremity(strays[at]), "right") - 1
        np.add.at(self.votes, (accounts[at] % SEATS, reached), 1)
        # One or two accounts that stray a lot must not make that normal, and so hide their ring.
        far = self.votes @ (LEVELS >= FAR)
        counted = far <= np.partition(far, -LOUDEST - 1)[-LOUDEST - 1]
        self.tally = (counted @ self.votes)[::-1].cumsum()[::-1].copy()

    def _panel(self, size: int) -> np.ndarray:
        latest = np.argpartition(self.heard, -size)[-size:]
        seated = self.heard[latest] >= 0
        seats = latest[seated]
        return self.strays[seats]

    def recalibrate(self, strays: np.ndarray) -> None:
        """Lower each row's surprise by as much as the witnesses share it."""
        if not self.drifting:
            heard, surprise, extremity = self.tally[0] + 1, strays["surprise"], _extremity(strays)
            surprising, far = ((n - 1.5 * n**0.5) / heard for n in self.tally[1:3])
            if surprising > EXPECTED:
                surprise -= 1.5 * math.log10(surprising / EXPECTED) * (surprise < FAR)
            if far > 10**-FAR:
                most = 0.5 - np.log10(np.minimum((self.tally[2:] + 1) / heard, far))
                np.minimum(surprise, np.interp(extremity, LEVELS[2:], most), out=surprise)
            return
        panel = self._panel(4 * PANEL)
        # In drift, a row must be further out than the witnesses, or head somewhere else.
        shifted = panel[panel["surprise"] >= SURPRISING]
        way = shifted["heading"][:, :-1].sum(0) / max(len(shifted), 1)
        least = (shifted["heading"][:, :-1] @ way).min(initial=np.inf) - 0.2 * (way @ way)
        elsewhere = (strays["heading"][:, :-1] @ way < least) & (len(shifted) >= PANEL)
        beyond = strays["reach"] > 1.3 * max(np.quantile(panel["reach"], 0.97), 1)
        strays["surprise"] *= beyond | elsewhere

    def onset(self) -> int:
        """A row from before the shift, which a panel may be slow to notice."""
        return int(np.sort(self.heard[self.heard >= 0])[-3 * PANEL :][0])

    def excuse(self, pattern: Pattern, accused: np.ndarray) -> bool:
        """Whether the pattern is a kind of input that ordinary accounts send, or may be drift."""
        seated = (self.heard >= 0) & ~accused[self.accounts]
        alike = likeness(self.strays, pattern.directions)
        since = alike[seated & (self.heard >= pattern.born)] > 0.5
        if not self.drifting and np.count_nonzero(since) >= max(2, 0.3 * len(since)):
            return True
        typical = self.accounts[seated & (alike > pattern.typical)].tolist()
        outsiders = sum(account not in pattern.members for account in typical)
        return bool(outsiders > 2 + COMMONPLACE * np.count_nonzero(seated))


def _extremity(strays: np.ndarray) -> np.ndarray:
    """Surprise, continued past `FAR` by how far out a row is."""
    return np.minimum(strays["surprise"], FAR) + np.maximum(strays["reach"] - 1, 0)
