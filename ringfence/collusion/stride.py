"""Evidence from accounts that each vary their own input, all in steps of one size.

A camera varies its own input too, so this counts only while such rows are much of the traffic.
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

    def add(self, ordinal: int, square: float) -> None:
        if ordinal - self.ordinal > 2:
            self.steps, self.total, self.squares, self.first = 0, 0.0, 0.0, ordinal
        self.steps, self.ordinal = self.steps + 1, ordinal
        self.total += math.log(square)
        self.squares += math.log(square) ** 2

    @property
    def size(self) -> float:
        return self.total / self.steps

    def is_scripted(self, grain: float) -> bool:
        """A person's edits differ in size, unless they are the smallest that there are."""
        even = self.squares / self.steps - self.size**2 < UNEVEN**2
        if self.size > math.log(grain):
            return even and self.steps >= LEAST_STEPS
        return even and self.steps >= max(LEAST_SMALL_STEPS, self.ordinal - self.first)

    def evidence(self) -> Evidence:
        summary = "Nearly all their inputs vary an earlier one, in steps of the same size."
        return Evidence("overlap", summary, DECADES_A_STEP * min(self.steps, 2 * LEAST_STEPS))


class Striders(msgspec.Struct):
    sizes: dict[int, float] = {}  # of the latest accounts with a long run

    def peers(self, account: int, stride: Stride) -> list[int]:
        """Some of the accounts whose steps are like this one's, if most recent ones' are."""
        self.sizes.pop(account, None)
        size = stride.size
        alike = [other for other, theirs in self.sizes.items() if abs(theirs - size) < ALIKE]
        typical = len(alike) >= max(PEERS, 0.6 * len(self.sizes))
        self.sizes[account] = size
        if len(self.sizes) > RECENT:
            del self.sizes[next(iter(self.sizes))]
        return alike[-3:] if typical else []
