"""A replica's view of one model in one period: the ledger's figures, and its own on top."""

from ringfence.policy.allocation import Terms
from ringfence.policy.book import Spending
from ringfence.policy.pools import POOLS
from ringfence.policy.wallet import Wallet
from ringfence_schemas.updates import Standing

LARGEST_LEASE_ROWS = 50_000


class Sheet:
    def __init__(self, model: str, period: int, terms: Terms) -> None:
        self.model, self.period, self.terms = model, period, terms
        self.standings: dict[str, Standing] = {}
        self.unsettled: dict[str, Spending] = {}  # by actor, and summed by coalition
        largest = LARGEST_LEASE_ROWS * terms.ordinary.top
        self.wallets = {pool: Wallet(terms.pool_size(pool), largest) for pool in POOLS}

    def count(self, name: str, rows: int, off_support: int, precision: float) -> None:
        """Add to what an actor or coalition has unsettled; negative figures settle it."""
        tally = self.unsettled.get(name)
        if tally is None:
            self.unsettled[name] = Spending(rows, off_support, precision)
        elif tally.rows + rows:
            tally.rows += rows
            tally.off_support += off_support
            tally.precision += precision
        else:
            del self.unsettled[name]

    def move(self, actor: str, before: str, after: str) -> None:
        tally = self.unsettled.get(actor)
        for coalition, sign in ((before, -1), (after, 1)):
            if tally and coalition:
                self.count(
                    coalition, sign * tally.rows, sign * tally.off_support, sign * tally.precision
                )
