"""The single writer of all four budgets.

Spending is kept per account, so merges and splits only recompute sums and never refund.
"""

from collections.abc import Container, Iterable, Iterator

import msgspec

from ringfence.caller import COALITION, actor_of
from ringfence.policy.allocation import ROUNDING, Terms
from ringfence.policy.book import Book, Total
from ringfence.policy.pools import POOLS, Pools
from ringfence.policy.roster import Roster
from ringfence_schemas.events import BOOT_SHIFT, LeaseRequest, Measurement, Pool, Survey
from ringfence_schemas.policy import DAY
from ringfence_schemas.updates import Lease, Standing, Update

BOOKS_KEPT = 3  # a model, so that a clock that jumps back finds its book
ESTABLISHED_GRACE = 365 * DAY  # so that a seasonal customer keeps its access to the reserves
SERVICE = ""  # the group name under which the whole service is surveyed

# Account, actor, time, plan, rows, off-support rows and precision.
Bill = tuple[str, str, float, float, int, int, float]


class Outstanding(msgspec.Struct):
    lease: Lease
    dataset: str | None = None  # whose lifetime cap it was debited from


class LedgerState(msgspec.Struct):
    roster: Roster = msgspec.field(default_factory=Roster)
    pools: Pools = msgspec.field(default_factory=Pools)
    books: dict[str, dict[int, Book]] = {}
    leases: dict[str, Outstanding] = {}


class Ledger:
    """Collects what changes in `news` and `touched`, until `report` hands it over."""

    def __init__(self, state: LedgerState | None = None) -> None:
        self.state = state or LedgerState()
        self.roster = self.state.roster
        self.terms: dict[str, Terms] = {}
        self.news = Update(revision=0)
        self.touched: dict[tuple[str, int], dict[str, None]] = {}
        self.opened = False  # a new period began

    def book(self, model: str, period: int) -> Book:
        books = self.state.books.setdefault(model, {})
        if period not in books:
            if len(books) >= BOOKS_KEPT:
                self._close(_least_needed(books, period))
            self.opened = bool(books)
            books[period] = Book(model, period)
        return books[period]

    def books(self) -> Iterator[Book]:
        for books in self.state.books.values():
            yield from books.values()

    def charge(self, book: Book, bills: Iterable[Bill]) -> None:
        roster, policy, touched = self.roster, self.terms[book.model].policy, self._touched(book)
        service = book.service
        for account, actor, ts, plan, rows, off_support, precision in bills:
            member = roster.accounts.get(account)
            if member is None:
                member = roster.enrol(account, actor, ts)
            elif member.actor != actor:
                before = roster.group_of(account)
                roster.enrol(account, actor, ts)
                self._recount([before, roster.group_of(account)])
            group = roster.groups.get(actor, actor)
            spending = book.accounts.get(account) or book.spending(account)
            total = book.totals.get(group) or book.total(group)
            for tally in (spending, total, service):
                tally.rows += rows
                tally.off_support += off_support
                tally.precision += precision
            plan = plan or policy.plan
            if plan != spending.plan:
                shrunk, spending.plan = plan < spending.plan, plan
                if shrunk:
                    members = filter(None, map(book.accounts.get, roster.accounts_of(group)))
                    total.plan = max(each.plan for each in members)
                total.plan = max(total.plan, plan)
            member.last_seen = ts
            member.ordinary_rows += rows - off_support
            if member.ordinary_rows >= policy.established_rows and actor not in roster.first_seen:
                roster.first_seen[actor] = self.news.first_seen[actor] = member.first_seen
            touched[group] = None

    def overlook_loners(self) -> None:
        """Leave all but coalitions out of the coming surveys and report."""
        for key, groups in self.touched.items():
            self.touched[key] = {name: None for name in self.roster.coalitions if name in groups}

    def regroup(self, actors: Iterable[str], coalition: str) -> None:
        """Move actors into a coalition, or out of any if `coalition` is empty."""
        target = COALITION + coalition if coalition else ""
        shrunk: dict[str, None] = {}
        for actor in actors:
            before = self.roster.groups.get(actor, actor)
            if before == (target or actor):
                continue
            shrunk[before] = None
            self.roster.assign(actor, target)
            self.news.groups[actor] = target
            accounts = self.roster.accounts_of(actor)
            for book in self.books():
                book.join(target or actor, accounts)
                if (target or actor) in book.totals:
                    self._touch(book, target or actor)
        self._recount(shrunk)

    def exempt(self, actor: str, exempt: bool) -> None:
        self.news.exempt[actor] = exempt
        if exempt:
            self.roster.exempt[actor] = True
        else:
            self.roster.exempt.pop(actor, None)

    def actor(self, account: str, ts: float) -> str:
        """The actor of an account that an operator names, perhaps before its first query."""
        known = self.roster.accounts.get(account)
        return (known or self.roster.enrol(account, actor_of(account), ts)).actor

    def grant(self, book: Book, account: str, amount: float) -> None:
        group = self.roster.group_of(account)
        for tally in (book.spending(account), book.total(group)):
            tally.granted += amount
        self._touch(book, group)

    def erase(self, account: str) -> None:
        """Forget an account. What it drew from the pools stays debited."""
        actor, group = self.roster.accounts[account].actor, self.roster.group_of(account)
        for book in self.books():
            book.accounts.pop(account, None)
        if self.roster.remove(account):
            self.news.erased.append(actor)
            self.state.leases = {
                name: held for name, held in self.state.leases.items() if held.lease.holder != actor
            }
        self._recount([group])

    def forget_idle(self, suspects: Container[str]) -> None:
        """Drop the accounts that have spent nothing in any period that is still kept."""
        roster = self.roster
        # Counted from a model's oldest book, which a clock that jumps ahead does not move.
        kept_from = max(
            self.terms[model].policy.period_end(min(periods) - 1)
            for model, periods in self.state.books.items()
        )
        unspent = set(roster.accounts).difference(*(book.accounts for book in self.books()))
        for account in filter(unspent.__contains__, list(roster.accounts)):
            actor = roster.accounts[account].actor
            if actor not in suspects and roster.dispensable(account, kept_from - ESTABLISHED_GRACE):
                established = actor in roster.first_seen
                if roster.remove(account) and established:
                    self.news.first_seen.pop(actor, None)
                    self.news.erased.append(actor)

    def lease(self, origin: str, asked: LeaseRequest) -> None:
        """Debit as much of the request as there is room for. A known id changes nothing."""
        if asked.id in self.state.leases:
            return
        book, terms = self.book(asked.model, asked.period), self.terms[asked.model]
        if asked.pool:
            room = self.state.pools.level(book, terms, asked.pool).left
        else:
            group = self.roster.groups.get(asked.holder, asked.holder)
            now = self.standing(book, group, self._held(book))
            plan = max(now.plan, asked.plan or terms.policy.plan) + now.granted
            room = plan - now.equivalent - now.held + ROUNDING
            self._touch(book, group)
        amount = min(asked.amount, room) if room >= asked.least else 0.0
        boot = asked.seq >> BOOT_SHIFT
        lease = Lease(
            asked.id, origin, boot, book.model, book.period, amount, asked.pool, asked.holder
        )
        if amount:
            dataset = self.debit(book, asked.pool, amount) if asked.pool else None
            self.state.leases[lease.id] = Outstanding(lease, dataset)
        self.news.leases.append(lease)
        self._touch(book, SERVICE)

    def debit(self, book: Book, pool: Pool, amount: float) -> str | None:
        """Returns the data set whose lifetime cap was debited too, if any."""
        lifetime = self.state.pools.lifetime(self.terms[book.model], pool)
        self.state.pools.debit(book, pool, amount, lifetime)
        self._touch(book, SERVICE)
        return lifetime.certified.dataset if lifetime else None

    def take_back(self, origin: str, lease_id: str, unspent: float) -> None:
        held = self.state.leases.get(lease_id)
        if held is None or held.lease.origin != origin:
            return
        lease, pools = self.state.leases.pop(lease_id).lease, self.state.pools
        book = self.book(lease.model, lease.period)
        if lease.pool:
            lifetime = None if held.dataset is None else pools.lifetimes[held.dataset]
            pools.debit(book, lease.pool, -min(unspent, lease.amount), lifetime)
        self._touch(book, self.roster.groups.get(lease.holder, lease.holder))

    def surveys(self, ts: float) -> list[Survey]:
        """Ask the Monitor about each touched group that is due."""
        due = []
        for book, groups in self.touched_books():
            default = self.terms[book.model].policy.plan
            for group in groups | {SERVICE: None}:
                total = book.totals.get(group) if group else book.service
                if total and total.due_for_survey(ts, not group or group in self.roster.coalitions):
                    total.surveyed_at = ts
                    accounts = tuple(self.roster.accounts_of(group)) if group else ()
                    plan, rows = total.plan or default, total.rows
                    due.append(
                        Survey(book.model, book.period, group, total.epoch, accounts, plan, rows)
                    )
        return due

    def measured(self, result: Measurement) -> Total | None:
        """Credit a group. Returns its total, or None if the measurement is out of date."""
        survey = result.survey
        book = self.state.books.get(survey.model, {}).get(survey.period)
        if book is None:
            return None
        total = book.totals.get(survey.group) if survey.group else book.service
        if not total or total.epoch != survey.epoch:
            return None
        if not total.measured_rows < survey.rows <= total.rows:
            return None
        total.credit = max(0.0, survey.rows - result.equivalent)
        total.measured_rows, total.surveyed_at = survey.rows, None
        self._touch(book, survey.group)
        return total

    def standing(self, book: Book, group: str, held: dict[str, float]) -> Standing:
        total = book.totals.get(group) or Total()
        return Standing(
            book.model,
            book.period,
            group,
            total.plan,
            total.granted,
            total.rows,
            total.off_support,
            total.rows - total.credit,
            total.precision,
            held.get(group, 0.0),
            total.surveyed_at is not None,
        )

    def report(self) -> Update:
        """What has changed since the last report."""
        update, self.news = self.news, Update(revision=0)
        for book, groups in self.touched_books():
            self._describe(book, groups, SERVICE in groups, update)
        self.touched, self.opened = {}, False
        return update

    def report_all(self) -> Update:
        roster = self.roster
        update = Update(
            revision=0,
            groups=dict(roster.groups),
            exempt=dict(roster.exempt),
            first_seen=dict(roster.first_seen),
        )
        for book in self.books():
            self._describe(book, book.totals.keys() | self._held(book).keys(), True, update)
        return update

    def touched_books(self) -> Iterator[tuple[Book, dict[str, None]]]:
        for (model, period), groups in self.touched.items():
            yield self.state.books[model][period], groups

    def _describe(self, book: Book, groups: Iterable[str], pools: bool, update: Update) -> None:
        held = self._held(book)
        update.standings += [self.standing(book, group, held) for group in groups if group]
        if pools:
            terms = self.terms[book.model]
            update.pools += [self.state.pools.level(book, terms, pool) for pool in POOLS]

    def _held(self, book: Book) -> dict[str, float]:
        held: dict[str, float] = {}
        for outstanding in self.state.leases.values():
            lease = outstanding.lease
            if lease.holder and (lease.model, lease.period) == (book.model, book.period):
                group = self.roster.groups.get(lease.holder, lease.holder)
                held[group] = held.get(group, 0.0) + lease.amount
        return held

    def _touch(self, book: Book, group: str) -> None:
        self._touched(book)[group] = None

    def _touched(self, book: Book) -> dict[str, None]:
        return self.touched.setdefault((book.model, book.period), {})

    def _recount(self, groups: Iterable[str]) -> None:
        for group in groups:
            # An actor inside a coalition has no total of its own.
            accounts = [] if group in self.roster.groups else self.roster.accounts_of(group)
            for book in self.books():
                had_total = group in book.totals
                book.recount(group, accounts)
                if had_total or group in book.totals:
                    self._touch(book, group)

    def _close(self, book: Book) -> None:
        del self.state.books[book.model][book.period]
        self.touched.pop((book.model, book.period), None)
        self.state.leases = {
            name: held
            for name, held in self.state.leases.items()
            if (held.lease.model, held.lease.period) != (book.model, book.period)
        }


def _least_needed(books: dict[int, Book], opening: int) -> Book:
    """The emptiest of the books that only a wrong clock could have opened, or else the oldest."""
    periods = {*books, opening}
    strays = [book for period, book in books.items() if not {period - 1, period + 1} & periods]
    return min(strays, key=lambda book: book.service.rows, default=books[min(books)])
