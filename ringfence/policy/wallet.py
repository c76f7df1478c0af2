"""A replica's side of one pool: the leases that it holds and how far it may go without them."""

from collections.abc import Callable

from ringfence_schemas.updates import Lease, PoolLevel

LEASES_A_POOL = 128  # a crash forfeits at most 1.5 leases
OFFLINE_SHARE = 0.25  # of what was left when the coordinator was last heard


class Wallet:
    def __init__(self, size: float, largest_lease: float) -> None:
        self.size = size
        self.debited = 0.0
        self.cash = 0.0  # leased and not yet spent
        self.overdraft = 0.0  # spent without a lease, and not yet settled
        self.asked: str | None = None
        self.leases: list[Lease] = []
        self._lease_size = min(size / LEASES_A_POOL, largest_lease)

    @property
    def spent(self) -> float:
        """Other replicas' leases count as spent."""
        return max(0.0, self.debited - self.cash) + self.overdraft

    def used_share(self) -> float:
        return self.spent / self.size if self.size > 0 else 1.0

    def may_overdraw(self, amount: float) -> bool:
        return self.overdraft + amount <= OFFLINE_SHARE * (self.size - self.debited)

    def shortfall(self, needed: float = 0.0) -> float:
        """How much to ask for now, so that the next lease arrives before this one ends."""
        if self.asked or self.debited >= self.size:
            return 0.0
        if self.cash >= max(needed, self._lease_size / 2):
            return 0.0
        return self._lease_size + max(0.0, needed - self.cash)

    def set_level(self, level: PoolLevel) -> None:
        self.debited, self.size = level.debited, level.debited + level.left

    def receive(self, lease: Lease, give_back: Callable[[str, float], None]) -> None:
        if lease.amount:
            self.cash += lease.amount
            self.leases.append(lease)
        while len(self.leases) > 1 and self.cash <= sum(held.amount for held in self.leases[1:]):
            give_back(self.leases.pop(0).id, 0.0)

    def close(self, give_back: Callable[[str, float], None]) -> None:
        for lease in reversed(self.leases):
            unspent = min(self.cash, lease.amount)
            self.cash -= unspent
            self.debited -= unspent
            give_back(lease.id, unspent)
        self.cash, self.leases = 0.0, []
