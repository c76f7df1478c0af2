"""What the linker tells the rest of Ringfence."""

from typing import Literal

import msgspec

from ringfence_schemas.decisions import Evidence

CoalitionStatus = Literal["suspected", "linked"]
ChangeKind = Literal["suspected", "linked", "merged", "split", "retracted", "drift"]


class Coalition(msgspec.Struct, frozen=True):
    id: str
    status: CoalitionStatus
    members: dict[str, float]  # actor -> when it reached this status
    evidence: tuple[Evidence, ...]
    family: str | None


class Change(msgspec.Struct, frozen=True, kw_only=True):
    """Applying `joined` and `left` in order reproduces the coalitions."""

    kind: ChangeKind
    ts: float
    coalition: str = ""  # empty for drift
    status: CoalitionStatus = "suspected"  # the coalition's, after the change
    joined: tuple[str, ...] = ()  # now in this coalition, with this status
    left: tuple[str, ...] = ()  # now in none
    related: tuple[str, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    family: str | None = None
    model: str | None = None
    summary: str = ""
