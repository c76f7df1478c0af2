"""Words the public decisions and alerts, and sends each only when it is news."""

import hashlib
from collections.abc import Iterable
from itertools import islice

import msgspec

from ringfence.caller import COALITION, ORGANISATION, name_of
from ringfence.collusion.changes import Change
from ringfence.policy.book import Book, Total
from ringfence.policy.ledger import Ledger
from ringfence_schemas.decisions import (
    Alert,
    AlertData,
    AlertKind,
    Allowance,
    Decision,
    Evidence,
    Status,
    iso,
)
from ringfence_schemas.events import Request
from ringfence_schemas.updates import PoolLevel

ACCOUNTS_IN_AN_ALERT = 100
REDRAW_GROWTH = 1.25
POOL_ALERT_PERCENTS = (50, 80, 99)


class Case(msgspec.Struct):
    """A suspected or linked coalition, as subscribers know it."""

    status: Status = "suspected"
    evidence: tuple[Evidence, ...] = ()
    actors: dict[str, None] = {}
    announced: int = 0  # its size at the last alert
    drawn: int = 0  # its size when its graph was last recorded


class NoticesState(msgspec.Struct):
    cases: dict[str, Case] = {}
    case_of: dict[str, str] = {}
    pool_alerts: dict[str, tuple[int, int]] = {}  # model and pool -> period, percent
    offline: dict[str, bool] = {}


class Notices:
    def __init__(self, ledger: Ledger, state: NoticesState | None = None) -> None:
        self.state = state or NoticesState()
        self.ledger_id = ""
        self._ledger = ledger
        self._stale: dict[str, None] = {}  # actors whose accounts are due a new decision
        self._alerts: list[Alert] = []
        self.to_draw: dict[str, None] = {}

    def revisit(self, actors: Iterable[str]) -> None:
        self._stale.update(dict.fromkeys(actors))

    def note_change(self, change: Change) -> None:
        if change.kind == "drift":
            self._alert(
                "drift",
                change.model or "",
                change.ts,
                AlertData(summary=change.summary, model=change.model, evidence=change.evidence),
            )
            return
        case = self.state.cases.setdefault(change.coalition, Case())
        promoted = case.status != change.status
        case.status, case.evidence = change.status, change.evidence or case.evidence
        for actor in (*change.left, *change.joined):
            self._leave(actor, change.coalition)
        for actor in change.joined:
            case.actors[actor] = None
            self.state.case_of[actor] = change.coalition
        self.revisit(case.actors if promoted else change.joined)
        self.revisit(change.left)
        # A growing coalition is announced again each time that it doubles.
        growth = change.kind in ("suspected", "linked") and not promoted
        if not growth or len(case.actors) >= 2 * case.announced:
            case.announced = len(case.actors)
            self._announce(change, case)
        if not growth or len(case.actors) >= REDRAW_GROWTH * case.drawn:
            case.drawn = len(case.actors)
            self.to_draw[change.coalition] = None
        if not case.actors:
            del self.state.cases[change.coalition]

    def note_request(self, origin: str, request: Request) -> None:
        """Record the gap when a replica starts to serve without the ledger."""
        if not request.offline:
            self.state.offline.pop(origin, None)
        elif origin not in self.state.offline:
            self.state.offline[origin] = True
            summary = f"Replica {origin} could not reach the ledger and served under local limits."
            self._alert("gap", origin, request.ts, AlertData(summary=summary, model=request.model))

    def note_pool(self, level: PoolLevel, ts: float) -> None:
        size = level.debited + level.left
        percent = max(
            (p for p in POOL_ALERT_PERCENTS if 100 * level.debited >= p * size > 0), default=0
        )
        subject = f"{level.model}/{level.pool}"
        if percent and (level.period, percent) > self.state.pool_alerts.get(subject, (-1, 0)):
            self.state.pool_alerts[subject] = level.period, percent
            summary = f"The {level.pool} pool is {percent}% used."
            data = AlertData(summary=summary, model=level.model)
            self._alert("budget", subject, ts, data, identity=(level.period, percent))

    def note_totals(self, ts: float) -> None:
        """Notice the groups whose budget has just run out, or come back."""
        roster = self._ledger.roster
        for book, groups in self._ledger.touched_books():
            for group in groups:
                total = book.totals.get(group)
                if not total or total.surveyed_at is not None or group in roster.exempt:
                    continue
                if self._is_exhausted(book, total) == total.exhausted:
                    continue
                total.exhausted = not total.exhausted
                self.revisit(roster.coalitions.get(group, (group,)))
                if total.exhausted:
                    self._announce_exhaustion(book, group, total, ts)
        if self._ledger.opened:  # the decisions of the last period have expired
            self.revisit([*self.state.case_of, *roster.exempt])

    def take(self, ts: float, revision: int, shadow: bool) -> tuple[list[Decision], list[Alert]]:
        decisions = [
            decision
            for actor in self._stale
            for decision in self._decide(actor, ts, revision, shadow)
        ]
        alerts, self._alerts, self._stale = self._alerts, [], {}
        return decisions, alerts

    def _is_exhausted(self, book: Book, total: Total) -> bool:
        terms = self._ledger.terms[book.model]
        plan = (total.plan or terms.policy.plan) + total.granted
        if total.rows - total.credit + 1 > plan:
            return True
        pooled = terms.pooled(0.0 if total.plan == terms.policy.plan else total.plan)
        return total.precision + terms.ordinary.precision_at(1) > terms.precision_cap(plan, pooled)

    def _decide(self, actor: str, ts: float, revision: int, shadow: bool) -> list[Decision]:
        ledger, roster = self._ledger, self._ledger.roster
        coalition = self.state.case_of.get(actor)
        case = self.state.cases[coalition] if coalition else Case("clear")
        budget, renewals = {}, []
        for model, terms in ledger.terms.items():
            period = terms.policy.period_of(ts)
            renewals.append(terms.policy.period_end(period))
            book = ledger.state.books.get(model, {}).get(period)
            total = (book and book.totals.get(roster.groups.get(actor, actor))) or Total()
            plan = (total.plan or terms.policy.plan) + total.granted
            exhausted = total.exhausted and actor not in roster.exempt
            budget[model] = Allowance(plan, total.equivalent, total.precision, exhausted)
        decided_at, expires_at = iso(ts), iso(min(renewals, default=ts))
        return [
            Decision(
                account=account,
                status="exempt" if actor in roster.exempt else case.status,
                coalition=coalition,
                budget=budget,
                evidence=case.evidence,
                mode="shadow" if shadow else "enforce",
                revision=revision,
                decided_at=decided_at,
                expires_at=expires_at,
            )
            for account in roster.accounts_of(actor)
        ]

    def _leave(self, actor: str, kept: str) -> None:
        name = self.state.case_of.pop(actor, None)
        if name is not None:
            case = self.state.cases[name]
            del case.actors[actor]
            if not case.actors and name != kept:
                del self.state.cases[name]

    def _announce(self, change: Change, case: Case) -> None:
        actors = change.left if change.kind == "retracted" else case.actors
        accounts = (a for actor in actors for a in self._ledger.roster.accounts_of(actor))
        data = AlertData(
            summary=change.summary,
            model=change.model or None,
            coalition=change.coalition,
            related=change.related,
            size=len(case.actors),
            accounts=tuple(islice(accounts, ACCOUNTS_IN_AN_ALERT)),
            family=change.family,
            evidence=case.evidence,
        )
        self._alert(change.kind, change.coalition, change.ts, data)

    def _announce_exhaustion(self, book: Book, group: str, total: Total, ts: float) -> None:
        accounts = self._ledger.roster.accounts_of(group)
        linked = group.startswith(COALITION)
        holder = "An organisation" if group.startswith(ORGANISATION) else "An account"
        data = AlertData(
            summary=f"{'A coalition' if linked else holder} has used up its budget.",
            model=book.model,
            coalition=name_of(group) if linked else None,
            size=len(accounts),
            accounts=tuple(accounts[:ACCOUNTS_IN_AN_ALERT]),
        )
        identity = (group, book.model, book.period, total.rows)
        self._alert("budget", name_of(group), ts, data, identity)

    def _alert(
        self, kind: AlertKind, subject: str, ts: float, data: AlertData, identity: object = None
    ) -> None:
        """An alert's id follows from what it says, so a replay gives the same one."""
        facts = (self.ledger_id, kind, subject, identity or (ts, data.size, data.accounts))
        self._alerts.append(
            Alert(
                id=hashlib.blake2b(msgspec.msgpack.encode(facts), digest_size=12).hexdigest(),
                type=f"ringfence.{kind}.v1",
                subject=subject,
                time=iso(ts),
                data=data,
            )
        )
