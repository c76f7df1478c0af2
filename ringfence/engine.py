"""The whole core in one process: the coordinator, with a Monitor that answers it at once."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec
import numpy as np

from ringfence.collusion.changes import Coalition
from ringfence.coordinator import Coordinator
from ringfence.monitor.monitor import Knowledge, Monitor
from ringfence.profile import Profile
from ringfence.queries import Queries
from ringfence.report import CoalitionReport, Member, Report
from ringfence.step import Step
from ringfence_schemas import codec
from ringfence_schemas.decisions import iso
from ringfence_schemas.events import Batch, Measurement, Register, Survey
from ringfence_schemas.policy import Policy

FORMAT, VERSION = "engine", 1
CURVE_POINTS = 400

MonitorKey = tuple[str, int, str]  # model, period, profile


class _Stored(msgspec.Struct):
    coordinator: bytes
    monitors: list[tuple[MonitorKey, bytes]]


class Engine:
    def __init__(self, coordinator: Coordinator | None = None) -> None:
        self.coordinator = coordinator or Coordinator()
        self._monitors: dict[MonitorKey, Monitor] = {}
        self._curves: dict[str, list[tuple[float, float]]] = {}  # by coalition; "" is the service

    def handle(self, batches: Sequence[Batch]) -> Step:
        self.coordinator.apply(batches)
        return self._finish()

    def register(self, model: str, profile: Profile, policy: Policy, ts: float = 0.0) -> None:
        """Get ready to `observe` a log of `model`."""
        event = Register(ts=ts, model=model, profile=profile.to_bytes(), key_id="", policy=policy)
        self.coordinator.register("", event)

    def observe(self, queries: Queries, orgs: np.ndarray | None = None) -> Step:
        self.coordinator.observe(queries, orgs)
        return self._finish()

    def report(self) -> Report:
        ledger = self.coordinator.ledger
        return Report(
            events=sum(book.service.rows for book in ledger.books()),
            accounts=len(ledger.roster.accounts),
            coalitions=self._report_all("linked"),
            suspected=self._report_all("suspected"),
            knowledge=self._measure_all(None)[0],
            curve=self._curves.get("", []),
        )

    def snapshot(self) -> bytes:
        monitors = [(key, monitor.snapshot()) for key, monitor in self._monitors.items()]
        return codec.pack(FORMAT, VERSION, _Stored(self.coordinator.snapshot(), monitors))

    @classmethod
    def restore(cls, data: bytes) -> Engine:
        stored = codec.unpack(FORMAT, VERSION, data, _Stored)
        engine = cls(Coordinator.restore(stored.coordinator))
        for key, sketches in stored.monitors:
            engine._monitors[key] = Monitor.restore(engine._profile(key).space, sketches)
        return engine

    def _finish(self) -> Step:
        coordinator, step = self.coordinator, self.coordinator.step
        for account in step.erased:
            for monitor in self._monitors.values():
                monitor.forget(account)
        for model, period, profile_id, queries in step.lessons:
            key = model, period, profile_id
            if key not in self._monitors and coordinator.holds(*key):
                self._monitors[key] = Monitor(self._profile(key).space)
            if key in self._monitors:
                self._monitors[key].observe(queries)
        self._monitors = {key: m for key, m in self._monitors.items() if coordinator.holds(*key)}
        coordinator.survey()
        for survey in step.surveys:
            coordinator.measured(self._answer(survey))
        for reading in step.record.readings:
            if reading.scope in ("coalition", "service"):
                curve = self._curves.setdefault(reading.name, [])
                curve.append((reading.ts, reading.knowledge))
                if len(curve) > CURVE_POINTS:
                    del curve[1::2]
        if step.record.readings:
            for ended in self._curves.keys() - coordinator.notices.state.cases.keys() - {""}:
                del self._curves[ended]
        return coordinator.conclude()

    def _profile(self, key: MonitorKey) -> Profile:
        return self.coordinator.models[key[0]].profiles[key[2]]

    def _answer(self, survey: Survey) -> Measurement:
        accounts = survey.accounts if survey.group else None
        found = [
            monitor.measure(accounts, survey.plan)
            for key, monitor in self._monitors.items()
            if key[:2] == (survey.model, survey.period)
        ]
        return answer(survey, found, self.coordinator.now)

    def _measure_all(self, accounts: Iterable[str] | None) -> tuple[float, float]:
        """The most knowledge in any one model and period, and equivalent queries in all."""
        found = [
            monitor.measure(accounts, self.coordinator.models[key[0]].policy.plan)
            for key, monitor in self._monitors.items()
        ]
        knowledge = max((part.knowledge for part in found), default=0.0)
        return float(knowledge), float(sum(part.equivalent for part in found))

    def _report_all(self, status: Literal["suspected", "linked"]) -> list[CoalitionReport]:
        reports = map(self._report_one, self.coordinator.linker.coalitions(status))
        return sorted(reports, key=lambda report: -len(report.members))

    def _report_one(self, coalition: Coalition) -> CoalitionReport:
        ledger = self.coordinator.ledger
        books = list(ledger.books())
        accounts = {actor: ledger.roster.accounts_of(actor) for actor in coalition.members}
        members = [
            Member(
                account,
                iso(linked_at),
                sum(book.accounts[account].rows for book in books if account in book.accounts),
            )
            for actor, linked_at in coalition.members.items()
            for account in accounts[actor]
        ]
        knowledge, equivalent = self._measure_all([member.account for member in members])
        return CoalitionReport(
            id=coalition.id,
            status=coalition.status,
            knowledge=knowledge,
            equivalent=equivalent,
            rows=sum(member.rows for member in members),
            family=coalition.family,
            evidence=coalition.evidence,
            members=members,
            edges=[(e.a, e.b, e.kind, e.strength) for e in self.coordinator.edges(coalition.id)],
            curve=[*self._curves.get(coalition.id, ()), (self.coordinator.now, knowledge)],
        )


def answer(survey: Survey, found: Sequence[Knowledge], ts: float) -> Measurement:
    """Sum what was found under each profile: their sketches cannot be added, so their figures are.

    Rows that no sketch holds count in full.
    """
    unseen = max(0, survey.rows - sum(part.rows for part in found))
    return Measurement(
        ts=ts,
        survey=survey,
        knowledge=float(max((part.knowledge for part in found), default=0.0)),
        equivalent=float(unseen + sum(part.equivalent for part in found)),
    )
