"""A replica's copy of the ledger, and its half of the conversation that keeps the copy true."""

from collections import deque
from collections.abc import Iterable, Mapping

import msgspec

from ringfence.caller import actor_of
from ringfence.policy.allocation import Terms
from ringfence.policy.sheet import Sheet
from ringfence_schemas.events import BOOT_SHIFT, Event, LeaseRequest, LeaseReturn, Pool, Request
from ringfence_schemas.updates import Lease, PoolLevel, Update

SHEETS_KEPT = 4  # a model


class Charge(msgspec.Struct, gc=False):
    """Spending that the ledger's figures do not include yet."""

    sheet: Sheet
    actor: str
    rows: int
    off_support: int
    precision: float
    overdraft: Mapping[Pool, float]


class Mirror:
    """Events pile up in `outbox`, numbered; the driver stores them and sends them in order."""

    def __init__(self, origin: str, boot: int, terms: Mapping[str, Terms]) -> None:
        self.origin, self.boot, self.terms = origin, boot, terms
        self.outbox: list[Event] = []
        self.seq = boot << BOOT_SHIFT
        self.settled = 0
        self.groups: dict[str, str] = {}
        self.exempt: set[str] = set()
        self.first_seen: dict[str, float] = {}
        self.holds: dict[str, Lease] = {}  # leases of rows, by the id of the request that asked
        self.asked: dict[str, LeaseRequest] = {}
        self.missed_news = False  # registering again brings the whole state
        self._ledger, self._revision = "", 0
        self._sheets: dict[tuple[str, int], Sheet] = {}
        self._charges: deque[tuple[int, Charge]] = deque()
        self._released_holds: deque[tuple[int, str]] = deque()

    def send(self, event: Event) -> None:
        self.seq = event.seq = self.seq + 1
        self.outbox.append(event)

    def sheet(self, model: str, period: int) -> Sheet:
        sheet = self._sheets.get((model, period))
        if sheet is None:
            sheet = self._sheets[model, period] = Sheet(model, period, self.terms[model])
        return sheet

    def open_period(self, model: str, period: int, ts: float) -> None:
        """Lease ahead for this period, and give back what other periods left."""
        current = self.sheet(model, period)
        others = [s for s in self._sheets.values() if s.model == model and s is not current]
        for sheet in others:
            self._close_wallets(sheet, ts)
        for sheet in sorted(others, key=lambda s: abs(s.period - period))[SHEETS_KEPT - 1 :]:
            del self._sheets[model, sheet.period]
        for pool in current.wallets:
            self.top_up(current, pool, ts)

    def top_up(self, sheet: Sheet, pool: Pool, ts: float, needed: float = 0.0) -> None:
        wallet = sheet.wallets[pool]
        if amount := wallet.shortfall(needed):
            wallet.asked = f"{self.origin}-{self.seq + 1:x}"
            self.ask(
                LeaseRequest(
                    ts=ts,
                    id=wallet.asked,
                    model=sheet.model,
                    period=sheet.period,
                    pool=pool,
                    amount=amount,
                )
            )

    def ask(self, request: LeaseRequest) -> None:
        self.asked[request.id] = request
        self.send(request)

    def release_hold(self, request_id: str, ts: float) -> None:
        if request_id in self.holds or request_id in self.asked:
            self.send(LeaseReturn(ts=ts, id=request_id, unspent=0.0))
            self._released_holds.append((self.seq, request_id))

    def count(self, charge: Charge, sign: int) -> None:
        """Start (+1) or stop (-1) counting a charge on top of the ledger's figures."""
        figures = sign * charge.rows, sign * charge.off_support, sign * charge.precision
        charge.sheet.count(charge.actor, *figures)
        if coalition := self.groups.get(charge.actor):
            charge.sheet.count(coalition, *figures)
        for pool, amount in charge.overdraft.items():
            charge.sheet.wallets[pool].overdraft += sign * amount

    def settle_after(self, seq: int, charge: Charge) -> None:
        self._charges.append((seq, charge))

    def recover(self, events: Iterable[Event]) -> None:
        """Count what earlier boots answered and the ledger has not confirmed."""
        for event in events:
            if not isinstance(event, Request) or event.outcome != "answered":
                continue
            if event.seq > self.settled and event.model in self.terms:
                period = self.terms[event.model].policy.period_of(event.ts)
                charge = Charge(
                    self.sheet(event.model, period),
                    actor_of(event.account, event.org),
                    event.rows,
                    event.off_support.count(1),
                    event.precision,
                    event.overdraft,
                )
                self.count(charge, 1)
                self.settle_after(event.seq, charge)

    def apply(self, update: Update, ts: float) -> bool:
        """Take in the ledger's news. Returns False for a duplicate or another replica's welcome."""
        if update.ledger == self._ledger and update.revision <= self._revision:
            return False
        if self._ledger and (update.ledger, update.revision) != (self._ledger, self._revision + 1):
            self.missed_news = True
        self._ledger, self._revision = update.ledger, update.revision
        if update.welcomed and self.origin not in update.welcomed:
            return False
        self.load(update)
        for lease in update.leases:
            if (lease.origin, lease.boot) == (self.origin, self.boot) and lease.id in self.asked:
                self._receive(lease, ts)
        for request in [r for r in self.asked.values() if r.seq <= self.settled]:
            self._stop_asking(request.id)  # it, or its answer, was lost
        while self._released_holds and self._released_holds[0][0] <= self.settled:
            self.holds.pop(self._released_holds.popleft()[1], None)
        return True

    def load(self, update: Update) -> None:
        """Take in an update's figures alone, as when it is read back from disk."""
        if update.welcomed:
            self._forget([a for a in self.groups if a not in update.groups])
            self.exempt.clear()
            self.first_seen.clear()
            for sheet in self._sheets.values():
                sheet.standings.clear()
        self._forget(update.erased)
        for actor, coalition in update.groups.items():
            self._regroup(actor, coalition)
        for actor, exempt in update.exempt.items():
            (self.exempt.add if exempt else self.exempt.discard)(actor)
        self.first_seen.update(update.first_seen)
        for standing in update.standings:
            if standing.model in self.terms:
                standings = self.sheet(standing.model, standing.period).standings
                standings[standing.group] = standing
                if not (standing.rows or standing.granted or standing.held):
                    del standings[standing.group]
        for level in update.pools:
            if level.model in self.terms:
                self.sheet(level.model, level.period).wallets[level.pool].set_level(level)
        self.settled = max(self.settled, update.settled.get(self.origin, 0))
        while self._charges and self._charges[0][0] <= self.settled:
            self.count(self._charges.popleft()[1], -1)

    def as_update(self) -> Update:
        """Everything that `load` needs to rebuild this copy."""
        sheets = self._sheets.values()
        return Update(
            revision=0,
            welcomed={self.origin: 0},
            settled={self.origin: self.settled},
            groups=self.groups,
            exempt=dict.fromkeys(self.exempt, True),
            first_seen=self.first_seen,
            standings=[standing for sheet in sheets for standing in sheet.standings.values()],
            pools=[
                PoolLevel(s.model, s.period, pool, wallet.debited, wallet.size - wallet.debited)
                for s in sheets
                for pool, wallet in s.wallets.items()
            ],
        )

    def close(self, ts: float) -> None:
        """A clean stop returns all that is unspent, even of leases still on their way."""
        for sheet in self._sheets.values():
            self._close_wallets(sheet, ts)

    def _close_wallets(self, sheet: Sheet, ts: float) -> None:
        for wallet in sheet.wallets.values():
            wallet.close(lambda name, unspent: self._give_back(name, unspent, ts))
            if wallet.asked:
                self._give_back(wallet.asked, self.asked[wallet.asked].amount, ts)
                self._stop_asking(wallet.asked)

    def _give_back(self, lease_id: str, unspent: float, ts: float) -> None:
        self.send(LeaseReturn(ts=ts, id=lease_id, unspent=unspent))

    def _receive(self, lease: Lease, ts: float) -> None:
        self._stop_asking(lease.id)
        if lease.pool:
            wallet = self.sheet(lease.model, lease.period).wallets[lease.pool]
            wallet.receive(lease, lambda name, unspent: self._give_back(name, unspent, ts))
        else:
            self.holds[lease.id] = lease

    def _stop_asking(self, lease_id: str) -> None:
        request = self.asked.pop(lease_id)
        if request.pool:
            self.sheet(request.model, request.period).wallets[request.pool].asked = None

    def _regroup(self, actor: str, coalition: str) -> None:
        before = self.groups.pop(actor, "")
        if coalition:
            self.groups[actor] = coalition
        for sheet in self._sheets.values():
            sheet.move(actor, before, coalition)

    def _forget(self, actors: Iterable[str]) -> None:
        for actor in actors:
            self._regroup(actor, "")
            self.exempt.discard(actor)
            self.first_seen.pop(actor, None)
