"""The public records: JSON on `ringfence.decisions` and `ringfence.alerts`."""

from datetime import UTC, datetime
from typing import Literal

import msgspec

EvidenceKind = Literal["overlap", "deviation", "timing", "gateway", "operator"]
Status = Literal["clear", "suspected", "linked", "exempt"]
AlertKind = Literal["suspected", "linked", "merged", "split", "retracted", "budget", "drift", "gap"]


def iso(ts: float) -> str:
    """An event time as the public records spell it."""
    moment = datetime.fromtimestamp(ts, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Evidence(msgspec.Struct, frozen=True):
    """One reason why accounts are taken to work together."""

    kind: EvidenceKind
    summary: str  # a sentence for a person; it names no account
    strength: float = 0.0  # -log10 of the chance that honest accounts would show it


class Allowance(msgspec.Struct, frozen=True):
    """The budget that an account draws on, shared with its coalition or organisation."""

    plan: float
    equivalent_queries: float
    precision: float
    exhausted: bool


class Decision(msgspec.Struct, frozen=True, kw_only=True):
    """The current verdict on one account. Sent when its status changes or its budget runs out."""

    version: Literal[1] = 1
    account: str
    status: Status
    coalition: str | None
    budget: dict[str, Allowance]  # by model
    evidence: tuple[Evidence, ...]
    mode: Literal["shadow", "enforce"]
    revision: int
    decided_at: str
    expires_at: str


class AlertData(msgspec.Struct, frozen=True, kw_only=True):
    summary: str
    model: str | None = None
    coalition: str | None = None
    related: tuple[str, ...] = ()  # coalitions merged into, or split from, this one
    size: int = 0
    accounts: tuple[str, ...] = ()  # at most 100; the decisions name them all
    family: str | None = None
    evidence: tuple[Evidence, ...] = ()


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """A CloudEvent. A replay gives the same `id`."""

    specversion: Literal["1.0"] = "1.0"
    id: str
    source: str = "/ringfence"
    type: str  # ringfence.<kind>.v1
    subject: str
    time: str
    datacontenttype: Literal["application/json"] = "application/json"
    data: AlertData

    @property
    def kind(self) -> str:
        return self.type.split(".")[1]
