"""The overlap evidence against one account, summed so that ordinary rows wear it down."""

import math

import msgspec

from ringfence.collusion.stride import Stride
from ringfence_schemas.decisions import Evidence

DRAIN = 0.22  # what each unremarkable row takes back
TELLING = 1.5  # a gain that shows whom the account works with
SUPPORT_MOST = 4.2
SEARCH_STEP = 1.3
TUTORIAL = 5  # widely sent inputs that count for nothing unless more follow
REMEMBERED = 48


class Case(msgspec.Struct, array_like=True, gc=False):
    ordinal: int  # of its last notable row
    score: float = 0.0  # from entering lineages
    support: float = 0.0  # from further variations within others' lineages
    search: float = 0.0  # from steps that keep halving
    withheld: float = 0.0  # from its first few public inputs
    near: int = 0
    outward: int = 0  # near-copies that moved away from their lineage's origin
    copies: int = 0
    last_copy: int = 0
    lineages: list[int] = []
    partners: list[int] = []
    filed: int = 0
    stride: Stride | None = None

    def advance(self, ordinal: int, convergence: float) -> None:
        idle, self.ordinal = DRAIN * max(ordinal - self.ordinal - 1, 0), ordinal
        self.search = max(max(self.search - idle / 2, 0.0) + SEARCH_STEP * convergence, 0.0)
        if idle:
            self.score, self.withheld = max(self.score - idle, 0.0), max(self.withheld - idle, 0.0)
            if not self.score:
                self.support = 0.0

    def enters(self, root: int) -> bool:
        """True the first time that it is asked about a lineage."""
        if new := root not in self.lineages:
            self.lineages = [*self.lineages[-REMEMBERED:], root]
        return new

    def gain(self, decades: float) -> None:
        self.score = max(self.score + max(decades, -DRAIN), 0.0)

    def returns(self, decades: float, owner: int) -> None:
        """It is back in a lineage, whose closest row may not have been its first."""
        if decades >= TELLING:
            self.score, self.near = max(self.score, decades), max(self.near, 1)
            self.meet(owner)

    def meet(self, partner: int) -> None:
        self.partners = [*self.partners[-5:], partner]

    def copy(self, decades: float, public: bool) -> None:
        self.copies, self.last_copy = self.copies + 1, self.ordinal
        if public and self.copies <= TUTORIAL:
            self.withheld += max(decades, 0.0)
        elif public:
            self.gain(decades + self.withheld)
            self.withheld = 0.0
        else:
            self.gain(decades)

    @property
    def began_with_copies(self) -> bool:
        return self.copies >= TUTORIAL and self.last_copy < self.copies + 2

    @property
    def searches(self) -> bool:
        return self.search > 1.5 * SEARCH_STEP

    @property
    def family(self) -> str:
        if self.searches:
            return "boundary search"
        return "augmentation" if 2.5 * self.outward > self.near else "flooding"

    def evidence(self) -> Evidence:
        # The longer an account has been watched, the more chances chance has had.
        patience = 0.7 * math.log10(max(self.ordinal / 15, 1))
        strength = self.score
        if self.near and self.score >= TELLING:
            strength += self.support + self.search
        if 2 * self.search > strength:
            strength = max(strength, self.search)
            summary = "Their inputs close in on a point in steps that keep halving."
        else:
            summary = (
                f"They send variations of each other's inputs: one sent {self.near} near-copies"
                f" and {self.copies} exact copies in {self.ordinal + 1:,} queries."
            )
        return Evidence("overlap", summary, round(strength - patience, 1))
