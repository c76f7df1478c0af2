"""Families of rows that descend from one input."""

import msgspec
import numpy as np

from ringfence.collusion.columns import grown
from ringfence.collusion.docket import Rows
from ringfence.collusion.neighbours import MEMORY

# Ratios of squared steps. Halving gives 0.25 for numbers and 0.5 for words.
JUMPS, SHRINKS, STALLS = 0.06, 0.62, 0.85
HAMMERED = 64  # rows between copies of one input, on average
OUTLYING = 0.12  # the ratio of two squared distances that are not of one kind
LONGEST_SEARCH = 16
ALIGNED, STRAIGHT = 0.2, 0.8  # squared cosines between two steps; rounding bends a line
CROWD = 4
AVERAGED = 16


class Hit(msgspec.Struct, gc=False):
    """A row that resembles an earlier one, its parent."""

    row: int
    account: int
    ordinal: int
    ts: float
    parent: int
    owner: int  # of the parent
    square: float
    recycled: bool
    chance: float
    alignment: float  # of its step with its parent's, as a squared cosine
    surprise: float


class Lineage(msgspec.Struct, array_like=True, gc=False):
    root: int
    founder: int
    last: int  # row
    latest: int  # its account
    senders: list[int]  # the latest different ones
    size: int = 1
    visitors: int = 0  # accounts that entered it
    copiers: int = 0  # those that did so with an identical input
    example: bool = False  # an account began with it, and then went on to inputs of its own
    held: bool = False  # accused accounts use it
    early: list[tuple[int, int, float]] = []  # first visitors: account, row and worth
    centre: np.ndarray | None = None  # of the first near-copies
    spread: float = 0.0
    averaged: int = 0

    @property
    def public(self) -> bool:
        """Most callers send it unchanged, as they do a tutorial's example."""
        return self.copiers >= 2 and self.copiers > 0.6 * self.visitors

    @property
    def crowded(self) -> bool:
        """Several accounts have sent variations of it."""
        return self.visitors - self.copiers >= CROWD and not self.public

    def hammered(self, row: int) -> bool:
        """It is asked for too often to be one of a large stock of popular inputs."""
        return self.visitors >= 5 and row - self.root < HAMMERED * self.size

    def admit(self, hit: Hit) -> None:
        if hit.account not in self.senders:
            self.senders = [*self.senders[-3:], hit.account]
            self.visitors += 1
            self.copiers += not hit.square
        if 0 < hit.square < OUTLYING * self.spread:  # a chance member had blurred it
            self.centre, self.spread, self.averaged = None, 0.0, 0

    def average(self, hit: Hit, points: np.ndarray) -> None:
        if not hit.square or self.averaged >= AVERAGED or (self.visitors < 2 and hit.chance > 1e-3):
            return
        if self.centre is None:
            self.centre, self.averaged = points[hit.parent % MEMORY].copy(), 1
        gap = points[hit.row % MEMORY] - self.centre
        square = float(gap @ gap)
        if self.averaged > 1 and OUTLYING * square > self.spread:
            return
        self.spread += (square - self.spread) / self.averaged
        self.averaged += 1
        self.centre += gap / self.averaged

    def leads_away(self, hit: Hit, points: np.ndarray) -> bool:
        """Augmentation walks away from its origin, and a flood stays put."""
        gap = points[hit.row % MEMORY] - points[self.root % MEMORY]
        return hit.recycled or bool(gap @ gap > 1.7 * hit.square)


class Lineages(msgspec.Struct):
    by_root: dict[int, Lineage] = {}
    held: int = 0
    # By slot:
    roots: list[int] = []
    steps: list[float] = []  # squared distance from the nearest earlier row
    runs: list[int] = []  # shrinking steps that led to it
    plain: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.uint16))
    parents: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.int32))  # slots

    def open(self, rows: Rows, steps: np.ndarray, parents: np.ndarray) -> None:
        """Each row starts as a root."""
        count, start = len(rows.ts), rows.first % MEMORY
        here = slice(start, start + count)
        self.roots[here] = range(rows.first, rows.first + count)
        self.steps[here], self.runs[here] = steps.tolist(), [0] * count
        self.plain, self.parents = grown(self.plain, here.stop), grown(self.parents, here.stop)
        self.plain[here], self.parents[here] = rows.traits["plain"], parents % MEMORY
        if start == 0:
            oldest = rows.first - MEMORY
            self.by_root = {root: one for root, one in self.by_root.items() if one.last > oldest}
            self.held = sum(one.held for one in self.by_root.values())

    def alignments(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        slots = rows % MEMORY
        parents = self.parents[slots]
        middle = points[parents]
        step, before = points[slots] - middle, middle - points[self.parents[parents]]
        lengths = np.vecdot(step, step) * np.vecdot(before, before)
        return np.vecdot(step, before) ** 2 / (lengths + 1e-30)

    def extend(self, hit: Hit, grain: float, shared_stock: bool) -> tuple[Lineage, float, float]:
        """Add a row to its parent's lineage. Also says how far it shows a search, and hints at one.

        Someone who edits an input and retries takes shrinking steps too, but not along one line.
        """
        slot, above = hit.row % MEMORY, hit.parent % MEMORY
        if 0 < hit.square < JUMPS * self.steps[above] and self.runs[above] < 2:
            self.roots[above] = hit.parent  # it was only by chance that the parent had a lineage
        root = self.roots[slot] = self.roots[above]
        lineage = self.by_root.get(root)
        if lineage is None:
            lineage = self.by_root[root] = Lineage(
                root, hit.owner, hit.parent, hit.owner, [hit.owner]
            )
        before, run = self.steps[above], self.runs[above]
        if lineage.latest == hit.account and hit.account == hit.owner:
            before = min(before, self.steps[lineage.last % MEMORY])
        lineage.last, lineage.latest = hit.row, hit.account
        lineage.size += 1
        if not hit.square:
            # Rounding stops a search early, and it goes on asking the same thing.
            run = self.runs[slot] = run * (before <= grain)
            worth = 1.2 if before else 0.3 * (lineage.size <= LONGEST_SEARCH)
            if hit.account != hit.owner and shared_stock:
                return lineage, 0.0, 0.0
            shown = run > 1 or (run > 0 and before > 0 and hit.account != hit.owner)
            return (lineage, worth, 0.0) if shown else (lineage, 0.0, worth * (run > 0))
        aligned, straight = hit.alignment > ALIGNED, hit.alignment > STRAIGHT
        plausible = aligned or not run or hit.account != hit.owner
        if JUMPS * before < hit.square < SHRINKS * before and plausible:
            self.runs[slot] = run + 1
            return lineage, (0.0, 0.7, 1.0)[min(run, 2)] + 0.5 * straight, 0.0
        # A search that has stopped does not move again.
        self.runs[slot] = run if (run > 1 and before) or hit.square < STALLS * before else 0
        return lineage, -0.7 * (hit.square > STALLS * before > 0 and run < 2), float(straight)

    def continues_search(self, lineage: Lineage, hit: Hit, copies_are_rare: bool) -> bool:
        run = self.runs[hit.row % MEMORY]
        # One shrinking step may be chance, unless its account went on asking.
        stalled = lineage.size > lineage.visitors + 2 and lineage.copiers < CROWD
        converging = run > 1 or (run > 0 and copies_are_rare and stalled)
        return converging and lineage.size <= LONGEST_SEARCH

    def accepts(self, hit: Hit, notable: bool) -> bool:
        """A tight lineage takes no loose match, and only a ring's takes a match that is common."""
        lineage = self.by_root.get(self.roots[hit.parent % MEMORY])
        if lineage is None or not lineage.spread:
            return notable
        return (notable or lineage.held) and JUMPS * hit.square < lineage.spread

    def hold(self, lineage: Lineage, hit: Hit, accused: np.ndarray) -> bool:
        """Whether a ring uses the lineage."""
        guilty = sum(map(accused.item, lineage.senders))
        mostly = 2 * guilty + accused.item(hit.owner) > len(lineage.senders)
        held = mostly and (lineage.centre is not None or lineage.copiers > 0)
        self.held += held - lineage.held
        lineage.held = held
        return held

    def is_original(self, lineage: Lineage, hit: Hit, points: np.ndarray) -> bool:
        """Whether the row looks like the input that the lineage's other rows distort.

        A ring may jitter public inputs, which honest callers then send as they are. Such a row has
        far more of its columns' usual values, or lies in the very middle.
        """
        if not hit.square or hit.recycled:
            return False
        plain, parents = self.plain.item(hit.row % MEMORY), self.plain.item(hit.parent % MEMORY)
        if plain - parents > 2.5 * (plain / 2 + 1) ** 0.5 and plain > 1.4 * parents:
            return True
        if lineage.centre is None or lineage.averaged < 4:
            return False
        gap = points[hit.row % MEMORY] - lineage.centre
        return bool(gap @ gap < (0.08 + 0.55 / lineage.averaged) * lineage.spread)
