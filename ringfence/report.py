"""What a run has found, as the table, the JSON and the HTML report show it."""

from typing import Literal

import msgspec

from ringfence_schemas.decisions import Evidence, EvidenceKind


class Member(msgspec.Struct):
    account: str
    linked_at: str
    rows: int


class CoalitionReport(msgspec.Struct):
    id: str
    status: Literal["suspected", "linked"]
    knowledge: float
    equivalent: float
    rows: int
    family: str | None
    evidence: tuple[Evidence, ...]
    members: list[Member]
    edges: list[tuple[str, str, EvidenceKind, float]]  # between members' accounts
    curve: list[tuple[float, float]]  # time and knowledge


class Report(msgspec.Struct):
    events: int
    accounts: int
    coalitions: list[CoalitionReport]  # those that share a budget, largest first
    suspected: list[CoalitionReport]
    knowledge: float  # of all accounts together
    curve: list[tuple[float, float]]
