"""Families of rows that descend from one input."""

from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.collusion.columns import grown
from ringfence.collusion.docket import Rows
from ringfence.collusion.neighbours import MEMORY

SHRINKS, STALLS = 0.45, 0.7  # ratios of squared steps; a bisection's is 0.25
HAMMERED = 64  # rows between copies of one input, on average
AVERAGED = 16


class Lineage(msgspec.Struct, array_like=True):
    root: int
    founder: int
    last: int
    size: int = 1
    visitors: int = 0  # accounts that entered it
    copiers: int = 0  # those that did so with an identical input
    centre: np.ndarray | None = None  # of the first near-copies
    spread: float = 0.0
    averaged: int = 0

    @property
    def public(self) -> bool:
        """Most callers send it unchanged, as they do a tutorial's example."""
        return self.copiers >= 2 and self.copiers > 0.6 * self.visitors

    def hammered(self, row: int) -> bool:
        """It is asked for too often to be one of a large stock of popular inputs."""
        return self.visitors >= 5 and row - self.root < HAMMERED * self.size


class Step(NamedTuple):
    lineage: Lineage
    convergence: float  # positive when the steps before this one shrank too

    def outward(self, points: np.ndarray, row: int, square: float) -> bool:
        """Augmentation walks away from its origin, and a flood stays put."""
        gap = points[row % MEMORY] - points[self.lineage.root % MEMORY]
        return bool(gap @ gap > 1.7 * square)


class Lineages(msgspec.Struct):
    by_root: dict[int, Lineage] = {}
    # By slot:
    roots: list[int] = []
    steps: list[float] = []  # squared distance from its parent
    runs: list[int] = []  # shrinking steps that led to it
    plain: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.uint16))

    def open(self, rows: Rows) -> None:
        """Each row starts as a root."""
        count, start = len(rows.ts), rows.first % MEMORY
        here = slice(start, start + count)
        self.roots[here] = range(rows.first, rows.first + count)
        self.steps[here], self.runs[here] = [0.0] * count, [0] * count
        self.plain = grown(self.plain, here.stop)
        self.plain[here] = rows.traits["plain"]
        if start == 0:
            oldest = rows.first - MEMORY
            self.by_root = {root: one for root, one in self.by_root.items() if one.last > oldest}

    def extend(self, row: int, parent: int, square: float, owner: int) -> Step:
        """Make `row` a child of `parent`, which `owner` sent."""
        slot, above = row % MEMORY, parent % MEMORY
        root = self.roots[slot] = self.roots[above]
        lineage = self.by_root.get(root)
        if lineage is None:
            lineage = self.by_root[root] = Lineage(root, owner, row)
        lineage.last = row
        lineage.size += 1
        before, convergence = self.steps[above], 0.0
        self.steps[slot] = square
        if square < SHRINKS * before:
            self.runs[slot] = run = self.runs[above] + 1
            convergence = 1.0 if run > 1 else 0.2
        elif square > STALLS * before > 0:
            convergence = -1.0
        return Step(lineage, convergence)

    def visit(
        self, lineage: Lineage, row: int, parent: int, square: float, points: np.ndarray
    ) -> bool:
        """Count a new visitor. True if its row looks like the original that the others distort.

        A ring may jitter public inputs, which honest callers then send as they are.
        """
        lineage.visitors += 1
        if not square:
            lineage.copiers += 1
            return False
        plain, parents = int(self.plain[row % MEMORY]), int(self.plain[parent % MEMORY])
        if plain - parents > 2.5 * (plain / 2 + 1) ** 0.5 and plain > 1.4 * parents:
            return True
        point = points[row % MEMORY]
        if lineage.centre is None:
            lineage.centre, lineage.averaged = point.copy(), 1
            return False
        gap = point - lineage.centre
        distance = float(gap @ gap)
        if lineage.averaged > 2 and distance < 0.35 * lineage.spread:
            return True
        if lineage.averaged < AVERAGED:
            lineage.spread += (distance - lineage.spread) / lineage.averaged
            lineage.averaged += 1
            lineage.centre += gap / lineage.averaged
        return False
