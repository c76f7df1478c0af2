"""Lays the coordinator's records out as the columns of the history's tables."""

from collections.abc import Callable, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any

from ringfence_schemas.decisions import Alert, Decision, Evidence
from ringfence_schemas.events import Command, Request
from ringfence_schemas.records import Record

Table = dict[str, list[Any]]


def _copied(items: Sequence[Any], names: str) -> Table:
    return {name: list(map(attrgetter(name), items)) for name in names.split()}


def _nested(lists: Sequence[Any], **fields: Callable[[Any], Any]) -> Table:
    return {name: [list(map(get, items)) for items in lists] for name, get in fields.items()}


def _evidence(lists: Sequence[Sequence[Evidence]]) -> Table:
    return _nested(
        lists,
        evidence_kinds=attrgetter("kind"),
        evidence_summaries=attrgetter("summary"),
        evidence_strengths=attrgetter("strength"),
    )


def _epoch(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _requests(requests: Sequence[Request]) -> Table:
    signals = [request.signals for request in requests]
    return {
        **_copied(requests, "ts id model account org outcome rows noise precision budget used"),
        **_copied(requests, "plan allowance spent shadow compared flips offline profile"),
        "off_support": [len(r.off_support) - r.off_support.count(0) for r in requests],
        "network": [signal[0] for signal in signals],
        "client": [signal[1] for signal in signals],
        "payment": [signal[2] for signal in signals],
    }


def _decisions(decisions: Sequence[Decision]) -> Table:
    return {
        **_copied(decisions, "account revision status mode"),
        "ts": [_epoch(decision.decided_at) for decision in decisions],
        "expires_ts": [_epoch(decision.expires_at) for decision in decisions],
        "coalition": [decision.coalition or "" for decision in decisions],
        "budget_models": [list(decision.budget) for decision in decisions],
        **_nested(
            [decision.budget.values() for decision in decisions],
            budget_plans=attrgetter("plan"),
            budget_equivalents=attrgetter("equivalent_queries"),
            budget_precisions=attrgetter("precision"),
            budget_exhausted=lambda allowance: int(allowance.exhausted),
        ),
        **_evidence([decision.evidence for decision in decisions]),
    }


def _alerts(alerts: Sequence[Alert]) -> Table:
    details = [alert.data for alert in alerts]
    return {
        **_copied(alerts, "id kind subject"),
        **_copied(details, "summary related size accounts"),
        "ts": [_epoch(alert.time) for alert in alerts],
        "model": [detail.model or "" for detail in details],
        "coalition": [detail.coalition or "" for detail in details],
        "family": [detail.family or "" for detail in details],
        **_evidence([detail.evidence for detail in details]),
    }


def _actions(commands: Sequence[Command]) -> Table:
    return {
        **_copied(commands, "ts id action accounts model amount operator reason"),
        "size": [len(command.accounts) for command in commands],
    }


def _pools(records: Sequence[Record]) -> Table:
    levels = [level for record in records for level in record.pools]
    return {
        **_copied(levels, "model period pool debited"),
        "remaining": [level.left for level in levels],
        "ts": [record.ts for record in records for _ in record.pools],
    }


def _edges(records: Sequence[Record]) -> Table:
    edges = [edge for record in records for edge in record.edges]
    return {
        **_copied(edges, "coalition a b kind strength"),
        "ts": [record.ts for record in records for _ in record.edges],
    }


def tables_of(records: Sequence[Record]) -> dict[str, Table]:
    def every(field: str) -> list[Any]:
        return [item for record in records for item in getattr(record, field)]

    return {
        "raw_requests": _requests(every("requests")),
        "raw_readings": _copied(
            every("readings"), "ts model scope name accounts rows knowledge equivalent precision"
        ),
        "raw_pools": _pools(records),
        "raw_edges": _edges(records),
        "raw_decisions": _decisions(every("decisions")),
        "raw_alerts": _alerts(every("alerts")),
        "raw_actions": _actions(every("commands")),
    }


def select_rows(table: Table, rows: Sequence[int]) -> Table:
    return {name: [column[row] for row in rows] for name, column in table.items()}
