"""Tests every recent account for sending rows that land beside a given group's.

A row is ranked among the other accounts' rows, so the test needs no model of the data. Ranks and
limits are taken by cell, because narrow shops and like devices are neighbours too, in a few cells.
"""

import numpy as np

from ringfence.collusion.case import TUTORIAL
from ringfence.collusion.clumps import GAP, MOST_ROWS, in_clumps, least_gap
from ringfence.collusion.vicinity import Window

BINS = 48  # three for each factor of e
CELL_PRIOR = 400  # rows of the whole window that each cell's ranks borrow
CELL_DECADES, CELL_NATS = 3.0, 9.0  # the most that one cell can show
HIGH = 0.03  # a rank
SCATTERED = 10  # free accounts, since a few of one kind can look like a group with loose clumps
SAMPLE = 400  # rows whose clumps are looked at
LEVELS = np.array([1, 0.3, 0.1, 0.03, 0.01, 3e-3, 1e-3, 3e-4])


def _gains(share: float, tilt: float) -> np.ndarray:
    """Decades for reaching each level, if this share of a member's rows ranks high.

    The odds average 1 over rows of even rank. A smaller `tilt` expects less extreme ranks.
    """
    odds = np.array([2, 2, 3, 3, 3, 3, 2, 2]) * tilt ** np.arange(len(LEVELS))
    return np.log10(1 - share + share * (odds / odds.sum() / LEVELS).cumsum())


DILUTED, LOOSE = _gains(0.25, 1.2), _gains(0.7, 0.6)


class Census:
    """Arrays by account follow `accounts`. Those by row hold the tested ones, unless "all"."""

    def __init__(self, window: Window, accused: np.ndarray, copies_are_rare: bool) -> None:
        facts, records, self._slots, self._points = window
        self.accounts, self._all_senders = np.unique(facts["account"], return_inverse=True)
        self.accused, self._all_cells = accused[self.accounts], facts["cell"].copy()
        self._cell_rows = np.bincount(self._all_cells)
        telling = records["telling"] & (copies_are_rare | ~records["copy"])
        self._at = at = np.flatnonzero(telling & ~self.accused[self._all_senders])
        records = records.take(at)
        near = at[:, None] - records["ages"]
        self._owners = self._all_senders.take(near, mode="clip")
        self._pulls, self._copies = records["pulls"] * (near >= 0), records["copy"].copy()
        self._senders, self._cells = self._all_senders[at], self._all_cells[at]
        count = len(self._cell_rows)
        pairs, self._pair = np.unique(self._senders * count + self._cells, return_inverse=True)
        self._pair_sender = pairs // count
        self.sent = np.bincount(self._senders, minlength=len(self.accounts))

    def __len__(self) -> int:
        """Rows that can be tested."""
        return len(self._senders)

    def ranks(self, group: np.ndarray, trust: np.ndarray) -> np.ndarray:
        """For each row, the share of trusted accounts' rows that `group` pulls as hard."""
        shares = np.bincount(self._all_cells, group[self._all_senders])
        shares = shares / (self._cell_rows + 1) + 0.3 * shares.sum() / len(self._all_cells) + 1e-9
        pull = np.einsum("ij,ij->i", group.astype(np.float32)[self._owners], self._pulls)
        pull *= (shares**-0.5).astype(np.float32)[self._cells]
        bins = np.clip(3 * np.log(pull + 1e-9) + 30, 0, BINS - 1).astype(np.intp)
        bins += self._cells * BINS
        counts = np.bincount(bins, trust[self._senders], len(shares) * BINS).reshape(-1, BINS)
        above = counts[:, ::-1].cumsum(1)[:, ::-1]
        overall = (above.sum(0) + 1) / (above[:, 0].sum() + 1)
        local = (above + CELL_PRIOR * overall) / (above[:, :1] + CELL_PRIOR)
        return np.maximum(local, overall).astype(np.float32).take(bins)

    def leanings(self, ranks: np.ndarray, trust: np.ndarray) -> np.ndarray:
        """By account, in standard deviations. It sees a faint pull, but proves nothing."""
        nats, weights = -np.log(ranks), trust[self._senders] + 1e-9
        nats -= nats @ weights / weights.sum()
        variance = nats**2 @ weights / weights.sum()
        return self._total(nats, CELL_NATS) / np.sqrt((self.sent + 3) * variance + 1e-9)

    def evidence(self, ranks: np.ndarray) -> np.ndarray:
        """By account, in decades. A few popular inputs count for nothing."""
        levels = np.add.reduce([ranks <= level for level in LEVELS[1:]], dtype=np.uint8)
        copied = np.bincount(self._senders[self._copies & (levels > 2)], None, len(self.accounts))
        counted = ~self._copies | (copied > TUTORIAL)[self._senders]
        diluted, loose = (self._total(g[levels] * counted, CELL_DECADES) for g in (DILUTED, LOOSE))
        return np.maximum(diluted, loose)

    def clumped(self, tested: np.ndarray, group: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        """Those of `tested` that meet the group in tight clumps, provided that most of them do.

        Honest accounts of one kind, such as one country's, are each other's neighbours too. But
        their rows thin out smoothly.
        """
        if not tested.any():
            return tested
        asking = np.flatnonzero(tested[self._senders] & (ranks <= HIGH))
        asking = asking[self._senders[asking].argsort(kind="stable")[:SAMPLE]]
        known = not (group & ~self.accused).any()
        group, senders, everyone = group | tested, self._senders[asking], self._points[self._slots]
        members, points = group[self._all_senders], everyone[self._at[asking]]
        near = group[self._owners[asking]].sum() / max(self._owners[asking].size, 1)
        many = known or np.count_nonzero(tested) >= SCATTERED
        gap = least_gap(points[:: len(points) // 60 + 1], everyone, members, near) if many else GAP
        theirs = np.flatnonzero(members)[-MOST_ROWS:]
        own = senders[:, None] == self._all_senders[theirs]
        inside = in_clumps(points, everyone[theirs], own, gap)
        rows = np.bincount(senders, minlength=len(tested))
        passed = 2 * np.bincount(senders, inside, len(tested)) > rows
        return passed & (2 * np.count_nonzero(passed) > np.count_nonzero(rows))

    def beside(self, tested: np.ndarray, among: np.ndarray) -> dict[int, list[int]]:
        """For each `tested` account, those `among` the others that pull it most, hardest first."""
        rows = np.flatnonzero(tested[self._senders])
        owners, pulls = self._owners[rows], self._pulls[rows]
        row, rank = np.nonzero(among[owners] & (pulls > 0))
        order = (-pulls[row, rank]).argsort(kind="stable")
        pairs = self._senders[rows[row[order]]], owners[row[order], rank[order]]
        found: dict[int, list[int]] = {}
        for account, other in zip(*(self.accounts[side].tolist() for side in pairs), strict=True):
            found.setdefault(account, []).append(other)
        return found

    def _total(self, values: np.ndarray, most: float) -> np.ndarray:
        by_cell = np.minimum(np.bincount(self._pair, values), most)
        return np.bincount(self._pair_sender, by_cell, len(self.accounts))
