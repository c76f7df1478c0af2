"""The linker and the ledger as one deterministic state machine: events in, decisions out."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Literal

import msgspec
import numpy as np

from ringfence import registry
from ringfence.caller import COALITION, ORGANISATION, actor_of, name_of
from ringfence.collusion.changes import Change
from ringfence.collusion.linker import Linker
from ringfence.commands import obey
from ringfence.policy.allocation import Terms
from ringfence.policy.ledger import Bill, Ledger, LedgerState
from ringfence.policy.notices import Notices, NoticesState
from ringfence.queries import Queries
from ringfence.step import Lesson, Step
from ringfence_schemas import codec
from ringfence_schemas.errors import InputError
from ringfence_schemas.events import (
    Batch,
    Command,
    LeaseRequest,
    LeaseReturn,
    Measurement,
    Register,
    Request,
)
from ringfence_schemas.records import Edge, Reading, Record

FORMAT, VERSION = "coordinator", 1


class _Stored(msgspec.Struct):
    id: str
    revision: int
    now: float
    settled: dict[str, int]
    models: dict[str, registry.Model]
    ledger: LedgerState
    notices: NoticesState
    linker: bytes


class Coordinator:
    def __init__(self, stored: _Stored | None = None) -> None:
        stored = stored or _Stored("", 0, 0.0, {}, {}, LedgerState(), NoticesState(), b"")
        self.revision, self.now, self.settled = stored.revision, stored.now, stored.settled
        self.models = stored.models
        self.ledger = Ledger(stored.ledger)
        self.ledger.terms = {name: Terms(m.policy, m.certified) for name, m in self.models.items()}
        self.notices = Notices(self.ledger, stored.notices)
        self.notices.ledger_id = stored.id
        in_force = {name: (m.profile.space, m.profile.baseline) for name, m in self.models.items()}
        self.linker = Linker.restore(stored.linker, in_force) if stored.linker else Linker()
        self.step = Step(Record(revision=0, ts=0.0))
        self._unread: defaultdict[tuple[str, int, str], list[Request]] = defaultdict(list)
        self._welcomed: dict[str, int] = {}

    def handle(self, batches: Sequence[Batch]) -> Step:
        self.apply(batches)
        self.survey()
        return self.conclude()

    def apply(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            origin, last = batch.origin, self.settled.get(batch.origin, 0)
            if batch.events and not self.notices.ledger_id:
                self.notices.ledger_id = f"{origin}@{batch.events[0].ts}"
            run: list[Request] = []
            for event in batch.events:
                if not isinstance(event, Measurement):
                    if event.seq <= last:
                        continue
                    last, self.now = event.seq, event.ts
                if isinstance(event, Request):
                    run.append(event)
                    continue
                self._charge(origin, run)
                if isinstance(event, Measurement):
                    self.measured(event)
                elif isinstance(event, LeaseRequest):
                    if event.model in self.models:
                        self.ledger.lease(origin, event)
                elif isinstance(event, LeaseReturn):
                    self.ledger.take_back(origin, event.id, event.unspent)
                elif isinstance(event, Register):
                    self.register(origin, event)
                else:
                    self._command(event)
            self._charge(origin, run)
            if last:
                self.settled[origin] = self.ledger.news.settled[origin] = last
        self._read_requests()

    def register(self, origin: str, event: Register) -> None:
        self._read_requests()
        known = self.models.get(event.model)
        try:
            if event.certified and self.ledger.state.pools.conflict(event.certified):
                raise InputError(
                    f"data set {event.certified.dataset} already has a different lifetime cap, "
                    "and a preset cap cannot change"
                )
            model = self.models[event.model] = registry.admit(event, known)
        except InputError as error:
            self.ledger.news.rejected[origin] = event.seq, str(error)
            return
        self.ledger.terms[event.model] = Terms(model.policy, model.certified)
        if not known or (known.profile_id, known.key_id) != (model.profile_id, model.key_id):
            self.linker.add_model(event.model, model.profile.space, model.profile.baseline)
            self.step.profiles.append(model.profile)
        if origin:
            self._welcomed[origin] = event.seq

    def observe(self, queries: Queries, orgs: np.ndarray | None = None) -> None:
        """Charge and study the rows of a log, which come with no requests around them.

        No replica waits for their figures, so only coalitions are followed as they grow.
        """
        model = self.models[queries.model]
        periods = (queries.ts // model.policy.period_end(0)).astype(int)
        for period in np.unique(periods).tolist():
            rows = periods == period
            part = queries if rows.all() else queries.select(rows)
            actors = _actors(part.account, None if orgs is None else orgs[rows])
            precision = np.maximum(part.noise, model.policy.min_noise).astype(float) ** -2
            callers = part.account.tolist(), actors.tolist(), part.ts.tolist(), repeat(0.0)
            costs = repeat(1), part.off_support.tolist(), precision.tolist()
            book = self.ledger.book(part.model, period)
            self.ledger.charge(book, zip(*callers, *costs, strict=False))
            self.now = float(part.ts[-1])
            self._study(Lesson(part.model, period, model.profile_id, part), actors)
        self.ledger.overlook_loners()

    def survey(self) -> None:
        self.step.surveys += self.ledger.surveys(self.now)

    def measured(self, result: Measurement) -> None:
        total, survey = self.ledger.measured(result), result.survey
        if total:
            roster = self.ledger.roster
            accounts = roster.accounts_of(survey.group) if survey.group else roster.accounts
            self.step.record.readings.append(
                Reading(
                    ts=result.ts,
                    model=survey.model,
                    scope=_scope(survey.group),
                    name=name_of(survey.group),
                    accounts=len(accounts),
                    rows=survey.rows,
                    knowledge=result.knowledge,
                    equivalent=survey.rows - total.credit,
                    precision=total.precision,
                )
            )

    def conclude(self) -> Step:
        step, self.step = self.step, Step(Record(revision=0, ts=0.0))
        self.notices.note_totals(self.now)
        if self.ledger.opened:
            self.ledger.forget_idle(suspects=self.notices.state.case_of)
            self.linker.shed(len(self.ledger.roster.accounts))
        news = self.ledger.report()
        for level in news.pools:
            self.notices.note_pool(level, self.now)
        if self._welcomed:
            everything = self.ledger.report_all()
            everything.welcomed, self._welcomed = self._welcomed, {}
            everything.settled, everything.leases = news.settled, news.leases
            everything.rejected = news.rejected
            step.updates.append(everything)
        step.updates.append(news)
        for update in step.updates:
            self.revision += 1
            update.revision, update.ledger = self.revision, self.notices.ledger_id
        record = step.record
        record.revision, record.ts, record.pools = self.revision, self.now, news.pools
        shadow = all(model.shadow for model in self.models.values())
        record.decisions, record.alerts = self.notices.take(self.now, self.revision, shadow)
        for coalition in self.notices.to_draw:
            record.edges += self.edges(coalition) if coalition in self.notices.state.cases else ()
        self.notices.to_draw.clear()
        return step

    def edges(self, coalition: str) -> list[Edge]:
        """The linker's edges, with an organisation drawn as the first of its accounts."""
        accounts_of = self.ledger.roster.accounts_of
        return [
            Edge(coalition, a, b, kind, strength)
            for one, other, kind, strength in self.linker.edges(coalition)
            for a in accounts_of(one)[:1]
            for b in accounts_of(other)[:1]
        ]

    def holds(self, model: str, period: int, profile_id: str) -> bool:
        """Whether sketches of this kind can still be asked about."""
        books = self.ledger.state.books.get(model, {})
        return period in books and profile_id in self.models[model].profiles

    def snapshot(self) -> bytes:
        """Call between steps."""
        stored = _Stored(
            self.notices.ledger_id,
            self.revision,
            self.now,
            self.settled,
            self.models,
            self.ledger.state,
            self.notices.state,
            self.linker.snapshot(),
        )
        return codec.pack(FORMAT, VERSION, stored)

    @classmethod
    def restore(cls, data: bytes) -> Coordinator:
        return cls(codec.unpack(FORMAT, VERSION, data, _Stored))

    def _charge(self, origin: str, run: list[Request]) -> None:
        """Takes the requests out of `run`, and charges them a book at a time."""
        dues: defaultdict[tuple[str, int], list[Request]] = defaultdict(list)
        for request in run:
            if (model := self.models.get(request.model)) is None:
                self.step.rejected.append((origin, request, "its model is not registered"))
                continue
            self.step.record.requests.append(request)
            if request.outcome in ("answered", "observed"):
                self.notices.note_request(origin, request)
                dues[request.model, model.policy.period_of(request.ts)].append(request)
        run.clear()
        for (name, period), requests in dues.items():
            book = self.ledger.book(name, period)
            self.ledger.charge(book, _bills(requests))
            for request in requests:
                for pool in request.overdraft:
                    self.ledger.debit(book, pool, request.overdraft[pool])
                if flaw := self.models[name].flaw(request):
                    self.step.rejected.append((origin, request, f"charged, but {flaw}"))
                else:
                    self._unread[name, period, request.profile].append(request)

    def _read_requests(self) -> None:
        unread, self._unread = self._unread, defaultdict(list)
        for (name, period, profile_id), requests in unread.items():
            requests.sort(key=lambda request: request.ts)
            queries, orgs = registry.gather(name, self.models[name].profiles[profile_id], requests)
            self._study(Lesson(name, period, profile_id, queries), _actors(queries.account, orgs))

    def _study(self, lesson: Lesson, actors: np.ndarray) -> None:
        if not len(actors):
            return
        self.step.lessons.append(lesson)
        if lesson.profile_id != self.models[lesson.model].profile_id:
            return
        queries = dataclasses.replace(lesson.queries, account=actors)
        if exempt := self.ledger.roster.exempt:
            queries = queries.select(np.array([actor not in exempt for actor in actors]))
        if len(queries):
            self._follow(self.linker.observe(queries))

    def _follow(self, changes: Iterable[Change]) -> None:
        for change in changes:
            self.notices.note_change(change)
            self.ledger.regroup(change.left, "")
            self.ledger.regroup(change.joined, change.coalition * (change.status == "linked"))

    def _command(self, command: Command) -> None:
        self._read_requests()
        self.step.record.commands.append(command)
        self._follow(obey(command, self.ledger, self.linker, self.notices))
        if command.action == "erase":
            self.step.erase(command.accounts)


def _bills(requests: Iterable[Request]) -> Iterator[Bill]:
    for r in requests:
        actor = actor_of(r.account, r.org)
        yield r.account, actor, r.ts, r.plan, r.rows, r.off_support.count(1), r.precision


def _actors(accounts: np.ndarray, orgs: np.ndarray | None) -> np.ndarray:
    names = map(actor_of, accounts) if orgs is None else map(actor_of, accounts, orgs, strict=True)
    return np.fromiter(names, object, len(accounts))


def _scope(group: str) -> Literal["account", "organisation", "coalition", "service"]:
    if group.startswith(COALITION):
        return "coalition"
    if group.startswith(ORGANISATION):
        return "organisation"
    return "account" if group else "service"
