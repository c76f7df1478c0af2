"""Evidence from accounts that each vary their own input, all in steps of one size.

A camera varies its own input too, so this counts only while such rows are much of the traffic.
"""

import math

import msgspec

from ringfence_schemas.decisions import Evidence

LEAST_STEPS = 5
ALIKE = math.log(2)  # between mean squared steps
PEERS, RECENT = 10, 24
DECADES_A_STEP = 1.25


class Stride(msgspec.Struct, array_like=True, gc=False):
    """One account's unbroken run of variations."""

    steps: int = 0
    total: float = 0.0  # of log squared steps
    ordinal: int = 0

    def add(self, ordinal: int, square: float) -> None:
        if ordinal - self.ordinal > 2:
            self.steps, self.total = 0, 0.0
        self.steps, self.total, self.ordinal = (
            self.steps + 1,
            self.total + math.log(square),
            ordinal,
        )

    def evidence(self) -> Evidence:
        summary = "Nearly all their inputs vary an earlier one, in steps of the same size."
        return Evidence("overlap", summary, DECADES_A_STEP * min(self.steps, 2 * LEAST_STEPS))


class Striders(msgspec.Struct):
    sizes: dict[int, float] = {}  # of the latest accounts with a long run

    def peers(self, account: int, stride: Stride) -> list[int]:
        """Some of the accounts whose steps are like this one's, if most recent ones' are."""
        if stride.steps < LEAST_STEPS:
            return []
        self.sizes.pop(account, None)
        size = stride.total / stride.steps
        alike = [other for other, theirs in self.sizes.items() if abs(theirs - size) < ALIKE]
        typical = len(alike) >= max(PEERS, 0.6 * len(self.sizes))
        self.sizes[account] = size
        if len(self.sizes) > RECENT:
            del self.sizes[next(iter(self.sizes))]
        return alike[-3:] if typical else []
