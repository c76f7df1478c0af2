"""A way of straying from the reference, learned from the accounts that share it."""

import math

import msgspec
import numpy as np

PRIOR_ROWS = 3.0  # a region with few rows borrows the pattern's overall direction
LATEST = 5  # members that say how typical rows are: the first ones met a vague direction
TEACHERS = 200  # accounts after which the direction is known
# A row starts to count at this surprise, and so many standard deviations along the pattern.
SURPRISING, ALIGNED = 0.95, 1.4
ROW_MOST, FAR_ROW_MOST = 1.3, 2.2
WIDESPREAD = 5, 25  # members, on a small service
OWN_WAY = 0.3  # the share of an account's straying that may be peculiar to it
KINDRED = 0.7  # alignments in this ratio may be one ring's
LEAST_ALIGNED = 0.15  # of a heading's length: surprise alone makes nobody a member
AIMLESS = 0.88  # headings that scatter this much a dimension go nowhere, as added noise does
ALONG = 0.42  # the share of an account's mean heading, squared, that must lie along the pattern
ALIKE = 0.3  # the squared gap between two mean headings, as a share of their squared length


def _along(strays: np.ndarray, directions: np.ndarray) -> np.ndarray:
    regions, headings = strays["region"], strays["heading"]
    ways = directions.take(regions, axis=-2)
    return np.vecdot(ways, headings)


def _moments(strays: np.ndarray) -> tuple[np.ndarray, float]:
    """The mean heading, and the squared distance of one heading from the true mean."""
    count, headings = len(strays), strays["heading"]
    mean = headings.sum(0) / count
    squares = float(np.vecdot(headings, headings).sum())
    return mean, (squares - count * float(mean @ mean)) / (count - 1)


def likeness(strays: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Decades of evidence in each row, for one pattern's `directions` or a stack of them."""
    return 0.5 * (_along(strays, directions) - ALIGNED) + 0.7 * (strays["surprise"] - SURPRISING)


def gains(strays: np.ndarray, patterns: list[Pattern], crowd: float) -> np.ndarray:
    """Patterns x rows. Rare kinds of honest input exist, but not far out or in many accounts."""
    sizes = np.array([len(pattern.members) for pattern in patterns]) / 10**crowd
    far = np.interp(strays["surprise"], (2, 3), (ROW_MOST, FAR_ROW_MOST))
    widespread = np.interp(sizes, WIDESPREAD, (ROW_MOST, FAR_ROW_MOST))[:, None]
    most = np.maximum(far, widespread)
    return np.minimum(likeness(strays, np.array([p.directions for p in patterns])), most)


class Pattern(msgspec.Struct, eq=False):
    born: int  # row numbers
    taught: int
    sums: np.ndarray  # of headings, by region
    directions: np.ndarray
    mean: np.ndarray
    rows: int = 0
    typical: float = 0.0  # the likeness of a member's row
    aligned: float = 0.0  # and how far it goes along the pattern
    scatter: float = 0.0  # of a member's headings
    members: dict[int, float] = {}  # account -> its evidence
    waiting: list[int] = []  # members that are not yet accused
    accused: list[tuple[int, int]] = []  # account, row
    examined: int = -1  # the batch in which the witnesses were last asked about it
    excused: bool = False

    @classmethod
    def found(cls, account: int, strays: np.ndarray, row: int, regions: int) -> Pattern:
        blank = np.zeros((regions, strays["heading"].shape[1]), np.float32)
        pattern = cls(row, row, blank, blank, blank[0])
        pattern.teach(account, strays, 0.0, row)
        return pattern

    def worth(self, row: int) -> float:
        return len(self.members) ** 2 / (row - self.taught + 1_000)

    def explains(self, account: int, strays: np.ndarray) -> bool:
        """False for an account with a bias of its own, and for a founder that is still alone."""
        if len(self.members) == 1 and account in self.members:
            return False
        alignment = self.alignment(strays)
        if alignment < max(KINDRED * self.aligned, LEAST_ALIGNED * len(self.mean) ** 0.5):
            return False
        count, (mean, scatter) = len(strays), _moments(strays)
        # A pattern of mere noise would otherwise take in every ring that is noisy too.
        if alignment**2 < ALONG * (mean @ mean - scatter / count):
            return False
        tight, loose = sorted([scatter / len(mean), self.scatter / len(mean)])
        slack = 0.25 + math.sqrt(12 / (len(mean) * count))  # few rows say little about scatter
        if loose > AIMLESS and tight < loose * math.exp(-slack):
            return False
        gap = mean - self.mean
        return bool(gap @ gap - 3 * scatter * (1 / count + 1 / self.rows) <= OWN_WAY * len(gap))

    def alignment(self, strays: np.ndarray) -> float:
        return float(_along(strays, self.directions).sum()) / len(strays)

    def teach(self, account: int, strays: np.ndarray, strength: float, row: int) -> None:
        if account not in self.members and len(self.members) < TEACHERS:
            if strength:
                own = float(likeness(strays, self.directions).sum()) / len(strays)
                self.typical += (own - self.typical) / min(len(self.members), LATEST)
                self.aligned += (self.alignment(strays) - self.aligned) / len(self.members)
            self.scatter += (_moments(strays)[1] - self.scatter) / (len(self.members) + 1)
            regions = np.arange(len(self.sums))[:, None] == strays["region"]
            self.sums = self.sums + regions @ strays["heading"]
            self.rows += len(strays)
            self.mean = self.sums.sum(0) / self.rows
            directions = self.sums + PRIOR_ROWS * self.mean
            lengths = np.sqrt(np.vecdot(directions, directions))
            self.directions = directions / (lengths[:, None] + 1e-6)
        self.members[account], self.taught = strength, row
        if strength and account not in self.waiting:
            self.waiting = [*self.waiting[-TEACHERS:], account]

    def peers(self, account: int) -> list[int]:
        """A few accused members from all over the pattern, so that its ties form one mesh."""
        count = len(self.accused)
        picks = (-1, account * 7_919, account * 104_729 // 3, count // 2) if count else ()
        return [self.accused[pick % count][0] for pick in picks]

    def family(self, families: list[str], probes: np.ndarray) -> str:
        """The family whose probes stray most like this pattern. Unlike them all is foreign."""
        gaps = probes - self.mean
        squares = np.vecdot(gaps, gaps)
        nearest = int(squares.argmin())
        alike = squares[nearest] < ALIKE * (self.mean @ self.mean)
        return families[nearest] if alike else "foreign data"
