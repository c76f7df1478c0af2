"""What accounts have spent on one model in one period, and the sums that budgets apply to."""

from collections.abc import Iterable

import msgspec

from ringfence_schemas.events import Pool

FIRST_SURVEY_ROWS = 100
SURVEY_GROWTH = 0.25
SURVEY_PATIENCE = 30.0  # seconds, after which a survey counts as lost


class Spending(msgspec.Struct, array_like=True, gc=False):
    rows: int = 0
    off_support: int = 0
    precision: float = 0.0
    plan: float = 0.0
    granted: float = 0.0

    def add(self, other: Spending) -> None:
        self.rows += other.rows
        self.off_support += other.off_support
        self.precision += other.precision
        self.plan = max(self.plan, other.plan)
        self.granted += other.granted


class Total(Spending, array_like=True, gc=False):
    """The sum over a group. A row counts as one equivalent query until the Monitor says less."""

    credit: float = 0.0  # rows that the last measurement found to have taught nothing new
    measured_rows: int = 0
    epoch: int = 0  # changes when the group loses a member, which voids its measurements
    surveyed_at: float | None = None
    exhausted: bool = False

    @property
    def equivalent(self) -> float:
        return self.rows - self.credit

    def due_for_survey(self, ts: float, shared: bool) -> bool:
        """Measure as the group grows, and ever more often as it nears its plan."""
        fresh = self.rows - self.measured_rows
        waiting = self.surveyed_at is not None and abs(ts - self.surveyed_at) < SURVEY_PATIENCE
        if fresh <= 0 or waiting:
            return False
        left = self.plan + self.granted - self.equivalent
        growth = SURVEY_GROWTH * self.measured_rows
        if not shared:  # there are many more of these, so they are measured as they double
            growth = max(self.measured_rows, FIRST_SURVEY_ROWS)
        # Far past the plan, as in an unguarded log, only the curve needs more points.
        return fresh >= growth or (fresh >= left / 2 and left > -self.plan)


class Book(msgspec.Struct):
    model: str
    period: int
    accounts: dict[str, Spending] = {}
    totals: dict[str, Total] = {}
    service: Total = msgspec.field(default_factory=Total)
    debited: dict[Pool, float] = {}
    epochs: int = 0

    def spending(self, account: str) -> Spending:
        return self.accounts.setdefault(account, Spending())

    def total(self, group: str) -> Total:
        total = self.totals.get(group)
        if total is None:
            self.epochs += 1
            total = self.totals[group] = Total(epoch=self.epochs)
        return total

    def join(self, group: str, accounts: Iterable[str]) -> None:
        """Add accounts' spending to a group, with none of their credit.

        Narrow accounts can complement each other, so what each knows alone says little.
        """
        for account in accounts:
            if account in self.accounts:
                self.total(group).add(self.accounts[account])

    def recount(self, group: str, accounts: Iterable[str]) -> None:
        """Sum a group afresh from the members that it has now."""
        old = self.totals.pop(group, None)
        self.join(group, accounts)
        if old and group in self.totals:
            self.totals[group].exhausted = old.exhausted
