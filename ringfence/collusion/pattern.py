"""A way of straying from the reference, learned from the accounts that share it."""

from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.collusion.habitat import Strays

PRIOR_ROWS = 3.0  # a region with few rows borrows the pattern's overall direction
TEACHERS = 200  # accounts after which the direction is known
ALIGNED = 1.3  # standard deviations along the pattern at which a row starts to count against
ROW_MOST, FAR_ROW_MOST = 1.3, 2.2
OWN_WAY = 0.3  # the share of an account's straying that may be peculiar to it


class Sample(NamedTuple):
    """Some rows, in columns."""

    region: np.ndarray
    surprise: np.ndarray
    heading: np.ndarray

    @staticmethod
    def dtype(width: int) -> np.dtype:
        return np.dtype(
            [("heading", "f4", (width,)), ("surprise", "f4"), ("reach", "f4"), ("region", "i4")]
        )

    @classmethod
    def records(cls, strays: Strays) -> np.ndarray:
        records = np.empty(len(strays.region), cls.dtype(strays.heading.shape[1]))
        for name, column in zip(strays._fields, strays, strict=True):
            records[name] = column
        return records

    @classmethod
    def of(cls, records: np.ndarray) -> "Sample":
        return cls(records["region"], records["surprise"], records["heading"])


class Pattern(msgspec.Struct, eq=False):
    born: int
    taught: int
    sums: np.ndarray  # of headings, by region
    directions: np.ndarray
    mean: np.ndarray
    rows: int = 0
    members: dict[int, float] = {}  # account -> its evidence
    unfiled: list[int] = []
    accused: list[int] = []

    @classmethod
    def found(cls, account: int, sample: Sample, row: int, regions: int) -> "Pattern":
        blank = np.zeros((regions, sample.heading.shape[1]), np.float32)
        pattern = cls(row, row, blank, blank, blank[0])
        pattern.teach(account, sample, 0.0, row)
        return pattern

    @property
    def size(self) -> int:
        return len(self.members)

    @property
    def latest(self) -> list[int]:
        return self.accused[-3:]

    def worth(self, row: int) -> float:
        return self.size**2 / (row - self.taught + 1_000)

    def gains(self, sample: Sample) -> np.ndarray:
        """Decades of evidence in each row. No one row proves much: rare kinds of input exist."""
        along = np.vecdot(sample.heading, self.directions[sample.region])
        gains = 0.7 * (sample.surprise - 0.9) + 0.5 * (along - ALIGNED)
        return np.minimum(gains, np.where(sample.surprise > 3, FAR_ROW_MOST, ROW_MOST))

    def weigh(self, sample: Sample, account: int) -> float:
        if self.size == 1 and account in self.members:
            return 0.0
        count, mean = len(sample.region), sample.heading.mean(0)
        gap, width = mean - self.mean, len(mean)
        scatter = (
            float(np.vecdot(sample.heading, sample.heading).mean() - mean @ mean)
            * count
            / (count - 1)
        )
        noise = scatter * (1 / count + 1 / self.rows) * 3
        if gap @ gap - noise > OWN_WAY * width:
            return 0.0
        return float(self.gains(sample)[::-1].cumsum().max())

    def teach(self, account: int, sample: Sample, strength: float, row: int) -> None:
        if account not in self.members and self.size < TEACHERS:
            self.sums = self.sums.copy()
            np.add.at(self.sums, sample.region, sample.heading)
            self.rows += len(sample.region)
            self.mean = self.sums.sum(0) / self.rows
            directions = self.sums + PRIOR_ROWS * self.mean
            self.directions = directions / (np.linalg.norm(directions, axis=1)[:, None] + 1e-6)
        self.members[account], self.taught = strength, row
        if strength and account not in self.unfiled:
            self.unfiled = [*self.unfiled[-TEACHERS:], account]

    def take_unfiled(self) -> list[tuple[int, float]]:
        waiting, self.unfiled = self.unfiled, []
        return [(account, self.members[account]) for account in waiting]

    def filed(self, account: int) -> None:
        if account not in self.latest:
            self.accused.append(account)

    def family(self, probes: list[tuple[str, np.ndarray]]) -> str:
        """The family whose probes stray most like this pattern."""
        gaps = {float((mean - self.mean) @ (mean - self.mean)): family for family, mean in probes}
        like = min(gaps) < 0.25 * float(self.mean @ self.mean)
        return gaps[min(gaps)] if like else "foreign data"
