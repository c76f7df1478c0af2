"""Evidence from accounts that each vary their own input, all in steps of one size.

A camera varies its own input too, so this counts only while such rows are much of the traffic, or
where the steps lead out of the reference.
"""

import math

import msgspec

from ringfence_schemas.decisions import Evidence

LEAST_STEPS, LEAST_SMALL_STEPS = 5, 10
ALIKE = math.log(2)  # between mean squared steps
UNEVEN = 0.6  # the standard deviation of one account's log squared steps
PEERS, RECENT = 10, 24
DECADES_A_STEP = 1.25


class Stride(msgspec.Struct, array_like=True, gc=False):
    """One account's unbroken run of variations."""

    steps: int = 0
    total: float = 0.0  # of log squared steps
    squares: float = 0.0  # of those logs
    first: int = 0  # ordinals
    ordinal: int = 0
    odd: int = 0  # steps that ended far from the reference

    def add(self, ordinal: int, square: float, odd: bool) -> None:
        if ordinal - self.ordinal > 2:
            self.steps, self.odd, self.total, self.squares, self.first = 0, 0, 0.0, 0.0, ordinal
        self.steps, self.odd, self.ordinal = self.steps + 1, self.odd + odd, ordinal
        self.total += math.log(square)
        self.squares += math.log(square) ** 2

    @property
    def size(self) -> float:
        return self.total / self.steps

    @property
    def leads_out(self) -> bool:
        return 2 * self.odd > self.steps

    def is_scripted(self, grain: float) -> bool:
        """A person's edits differ in size, unless they are the smallest that there are."""
        even = self.squares / self.steps - self.size**2 < UNEVEN**2
        if self.size > math.log(grain):
            return even and self.steps >= LEAST_STEPS
        return even and self.steps >= max(LEAST_SMALL_STEPS, self.ordinal - self.first)


class Striders(msgspec.Struct):
    runs: dict[int, tuple[float, int]] = {}  # of the latest accounts with a long one: size, steps

    def peers(self, account: int, stride: Stride) -> list[int]:
        """The accounts whose steps are like this one's, if most recent ones' are."""
        self.runs.pop(account, None)
        if len(self.runs) > RECENT:
            del self.runs[next(iter(self.runs))]
        size = stride.size
        alike = [other for other, (theirs, _) in self.runs.items() if abs(theirs - size) < ALIKE]
        typical = len(alike) >= max(PEERS, 0.6 * len(self.runs))
        self.runs[account] = size, stride.steps
        return alike if typical else []

    def evidence(self, account: int) -> Evidence:
        summary = "Nearly all their inputs vary an earlier one, in steps of the same size."
        steps = min(self.runs[account][1], 2 * LEAST_STEPS)
        return Evidence("overlap", summary, DECADES_A_STEP * steps)
