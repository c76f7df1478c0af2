"""The ledger's side of leases: nothing is spent from a pool before it is debited here."""

import msgspec

from ringfence.policy.allocation import Terms
from ringfence.policy.book import Book
from ringfence_schemas.events import Pool
from ringfence_schemas.policy import Certified
from ringfence_schemas.updates import PoolLevel

SERVICE_POOLS: tuple[Pool, ...] = ("service", "service-reserve")
POOLS: tuple[Pool, ...] = (*SERVICE_POOLS, "off-support", "off-support-reserve")


class Lifetime(msgspec.Struct):
    """A protected data set's cap, across models, versions and periods."""

    certified: Certified
    debited: float = 0.0


class Pools(msgspec.Struct):
    lifetimes: dict[str, Lifetime] = {}

    def conflict(self, certified: Certified | None) -> bool:
        """Whether a data set's preset cap would change, which would void its guarantee."""
        known = self.lifetimes.get(certified.dataset) if certified else None
        return known is not None and known.certified != certified

    def level(self, book: Book, terms: Terms, pool: Pool) -> PoolLevel:
        debited = book.debited.get(pool, 0.0)
        lifetime = self.lifetime(terms, pool)
        if lifetime is None:
            left = terms.pool_size(pool) - debited
        else:
            here = sum(book.debited.get(name, 0.0) for name in SERVICE_POOLS)
            size = terms.pool_size(pool, max(0.0, lifetime.debited - here))
            left = min(size - debited, terms.lifetime - lifetime.debited)
        return PoolLevel(book.model, book.period, pool, debited, max(0.0, left))

    def debit(self, book: Book, pool: Pool, amount: float, lifetime: Lifetime | None) -> None:
        """A negative amount returns what a lease left unspent."""
        book.debited[pool] = max(0.0, book.debited.get(pool, 0.0) + amount)
        if lifetime:
            lifetime.debited = max(0.0, lifetime.debited + amount)

    def lifetime(self, terms: Terms, pool: Pool) -> Lifetime | None:
        certified = terms.certified
        if not certified or certified.lifetime_precision is None or pool not in SERVICE_POOLS:
            return None
        return self.lifetimes.setdefault(certified.dataset, Lifetime(certified))
