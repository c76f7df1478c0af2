"""What the history keeps of one step of the coordinator."""

from typing import Literal

import msgspec

from ringfence_schemas import codec
from ringfence_schemas.decisions import Alert, Decision, EvidenceKind
from ringfence_schemas.events import Command, Request
from ringfence_schemas.updates import PoolLevel

VERSION = 1


class Reading(msgspec.Struct, frozen=True):
    """A point on a knowledge curve."""

    ts: float
    model: str
    scope: Literal["account", "organisation", "coalition", "service"]
    name: str
    accounts: int
    rows: int
    knowledge: float
    equivalent: float
    precision: float


class Edge(msgspec.Struct, frozen=True):
    """An edge of a coalition's graph. All are recorded anew when it has grown by a quarter."""

    coalition: str
    a: str  # accounts
    b: str
    kind: EvidenceKind
    strength: float


class Record(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A replay gives the same rows again, so the history must keep each one once."""

    revision: int
    ts: float
    requests: list[Request] = []  # the history drops `coords` and `traits`
    commands: list[Command] = []
    decisions: list[Decision] = []
    alerts: list[Alert] = []
    readings: list[Reading] = []
    pools: list[PoolLevel] = []
    edges: list[Edge] = []

    def to_bytes(self) -> bytes:
        return codec.pack("record", VERSION, self)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Record:
        return codec.unpack("record", VERSION, data, cls)
