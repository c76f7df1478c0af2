"""Each recent row's nearest earlier rows in its own cell, however ordinary their distance."""

from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.collusion.closeness import Closeness, bin_of
from ringfence.collusion.columns import grown
from ringfence.collusion.neighbours import MEMORY, Neighbours

WINDOW = 1 << 16
REVIEWS = 16  # while the window's rows are replaced, so their cost a row is constant
MOST_NEW = WINDOW // REVIEWS  # rows before these only serve as neighbours
CELL_ROWS = 2_048  # the latest, which a new row is compared with
NEAREST = 3
# Unrelated rows expected as near. Below the first, nearer adds little. Past the second is nothing.
CLOSE, FAR = 0.1, 5.0
_BLOCK = 128
_RECORD = np.dtype(
    [
        ("ages", "u2", (NEAREST,)),
        ("pulls", "f4", (NEAREST,)),  # the more, the rarer such nearness; 0 for one's own rows
        ("telling", "?"),  # not a variation of the account's own row, nor part of a tutorial
        ("copy", "?"),
    ]
)


class Window(NamedTuple):
    """The latest rows, oldest first."""

    facts: np.ndarray
    records: np.ndarray
    slots: np.ndarray  # in `points`
    points: np.ndarray


class Vicinity(msgspec.Struct):
    """A row points only backwards, so nothing is held against an account for being copied."""

    records: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, _RECORD))
    # By account: its first row that copied nobody.
    original: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))
    rows: int = 0

    def extend(
        self, end: int, memory: Neighbours, closeness: Closeness, accused: np.ndarray
    ) -> Window:
        """Read `memory` up to row `end`."""
        numbers = np.arange(max(end - WINDOW, 0), end)
        slots = numbers % MEMORY
        facts, first = memory.facts.take(slots), len(numbers) - min(end - self.rows, MOST_NEW)
        accounts, cells = facts["account"], facts["cell"].astype(np.uint8)
        order = cells.argsort(kind="stable")
        found = []
        for inside in np.split(order, np.bincount(cells).cumsum()[:-1]):
            inside = inside[max(inside.searchsorted(first) - CELL_ROWS, 0) :]
            asking = np.flatnonzero((inside >= first) & ~accused[accounts[inside]])
            if len(asking):
                points = memory.points.take(slots[inside], axis=0)
                near, squares = _nearest_earlier(points, asking)
                found.append((inside[asking], asking, inside[near], squares))
        new = np.zeros(len(numbers) - first, _RECORD)
        if found:
            at, earlier, near, squares = map(np.concatenate, zip(*found, strict=True))
            cell, own = cells[at, None], accounts[near] == accounts[at, None]
            exists = near < at[:, None]
            same = exists & (facts["digest"][near] == facts["digest"][at, None])
            chances = closeness.near[cell, bin_of(squares)] * ~same + closeness.same[cell]
            expected = chances * (earlier[:, None] + 1) / closeness.shares[cell]
            varies = own & exists & (squares <= 2 * squares[:, :1] + 1e-6) & (expected < CLOSE)
            self.original = grown(self.original, len(accused), np.iinfo(np.int64).max)
            np.minimum.at(self.original, accounts[at[~same[:, 0]]], numbers[at[~same[:, 0]]])
            opening = numbers[at] < self.original[accounts[at]]
            new["ages"][at - first] = (at[:, None] - near) * exists
            new["pulls"][at - first] = (exists & ~own & (expected < FAR)) / np.sqrt(
                expected + CLOSE
            )
            new["telling"][at - first] = ~(varies.any(1) | opening)
            new["copy"][at - first] = same[:, 0]
        skipped = np.zeros(min(end - self.rows, WINDOW) - len(new), _RECORD)
        self.records = np.concatenate([self.records, skipped, new])[-WINDOW:]
        self.rows = end
        return Window(facts, self.records, slots, memory.points)


def _nearest_earlier(points: np.ndarray, asking: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Positions and squared distances. A row with too few before it gets its own position."""
    halves = np.vecdot(points, points) / 2
    near = np.empty((len(asking), NEAREST), np.intp)
    for start in range(0, len(asking), _BLOCK):
        rows = asking[start : start + _BLOCK]
        scores = points[rows] @ points[: rows[-1] + 1].T
        scores -= halves[: rows[-1] + 1]
        scores[:, rows[0] :][rows[:, None] <= np.arange(rows[0], rows[-1] + 1)] = -np.inf
        for rank in range(NEAREST):
            near[start : start + _BLOCK, rank] = best = scores.argmax(1)
            scores[np.arange(len(rows)), best] = -np.inf
    near = np.where(asking[:, None] > np.arange(NEAREST), near, asking[:, None])
    gaps = points[near] - points[asking, None]
    return near, np.vecdot(gaps, gaps)
