"""What a replica tells the coordinator: the records on `ringfence.queries`.

Each origin numbers its events in rising order. They must arrive in that order, and one whose
`seq` is not above the last seen is a duplicate. No event holds a raw input or output.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ringfence_schemas import codec
from ringfence_schemas.policy import Certified, Policy

VERSION = 1
BOOT_SHIFT = 40  # seq >> BOOT_SHIFT is the number of the origin's boot

Amount = Annotated[float, Meta(ge=0, le=1e300)]
Signal = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Pool = Literal["service", "service-reserve", "off-support", "off-support-reserve"]
Budget = Literal["", "account", "coalition", "off-support", "service"]
Outcome = Literal[
    "answered",  # charged
    "observed",  # read from a log: charged, but never guarded
    "repeated",  # the stored answer to a recent exact repeat: free
    "refused",  # 429
    "too-large",  # 413
    "unavailable",  # 503
    "failed",  # the upstream failed: refunded (a certified protection answers regardless)
]


class _Event(msgspec.Struct, kw_only=True, omit_defaults=True, tag_field="type", gc=False):
    seq: int = 0
    ts: Annotated[float, Meta(ge=0, le=1e11)]  # seconds since the epoch


class Register(_Event, kw_only=True, tag="register"):
    """A replica starts to serve a model, or switches it to another profile."""

    model: str
    profile: bytes
    key_id: str
    policy: Policy
    certified: Certified | None = None
    shadow: bool = False
    replace: bool = False  # take over from another key or profile, instead of being rejected


class Request(_Event, kw_only=True, tag="request"):
    """One call by a client. The per-row fields are empty unless it was charged."""

    id: str
    model: str
    account: str
    rows: Annotated[int, Meta(ge=0, le=2**32 - 1)]
    outcome: Outcome = "answered"
    org: str = ""
    plan: Amount = 0.0  # 0 is the default plan
    signals: tuple[Signal, Signal, Signal] = (0, 0, 0)  # keyed network, client and payment
    noise: Amount = 0.0
    precision: Amount = 0.0
    budget: Budget = ""  # the most used budget, which set the noise or refused the call
    used: float = 0.0  # its used share
    allowance: Amount = 0.0  # refusals by a caller's own budget only: its plan, with grants
    spent: Amount = 0.0  # and the equivalent queries that it had used
    shadow: bool = False  # the client got the upstream's bytes; `outcome` is what would have been
    compared: bool = False  # shadow only: its outputs could be read, so `flips` is known
    flips: int = 0  # shadow only: rows whose label the mechanism would have changed
    offline: bool = False  # served under local limits while the coordinator was out of reach
    overdraft: dict[Pool, Amount] = {}  # precision spent offline without a lease
    profile: str = ""
    coords: bytes = b""  # float32, rows x the profile's width
    traits: bytes = b""  # rows of the profile's trait dtype
    off_support: bytes = b""  # one byte a row


class LeaseRequest(_Event, kw_only=True, tag="lease-request"):
    """Asks for precision from a pool, or, with `holder`, for rows of that caller's plan."""

    id: str
    model: str
    period: int
    amount: Amount
    least: Amount = 0.0  # anything less is of no use
    pool: Pool | None = None
    holder: str = ""
    plan: Amount = 0.0


class LeaseReturn(_Event, kw_only=True, tag="lease-return"):
    id: str
    unspent: Amount


class Command(_Event, kw_only=True, tag="command"):
    """An operator's action."""

    id: str
    action: Literal["link", "unlink", "exempt", "unexempt", "grant", "erase"]
    accounts: tuple[str, ...]
    model: str = ""  # grant only; empty is every model
    amount: Amount = 0.0  # grant only: equivalent queries added for the current period
    operator: str = ""
    reason: str = ""


class Survey(msgspec.Struct, frozen=True):
    """The coordinator's question to the Monitor: what do these accounts know together?

    With no `group`, it asks about the whole service.
    """

    model: str
    period: int
    group: str
    epoch: int
    accounts: tuple[str, ...]
    plan: Amount
    rows: int


class Measurement(_Event, kw_only=True, tag="measurement"):
    """The Monitor's answer to a survey. Its `accounts` may be left empty."""

    survey: Survey
    knowledge: float
    equivalent: Amount


Event = Register | Request | LeaseRequest | LeaseReturn | Command | Measurement


class Batch(msgspec.Struct):
    origin: str
    events: list[Event]

    def to_bytes(self) -> bytes:
        return codec.pack("batch", VERSION, self)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Batch:
        return codec.unpack("batch", VERSION, data, cls)
