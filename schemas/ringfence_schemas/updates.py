"""What the coordinator tells the replicas: the records on `ringfence.leases`."""

import msgspec

from ringfence_schemas import codec
from ringfence_schemas.events import Pool

VERSION = 1


class Lease(msgspec.Struct, frozen=True):
    """Debited before it is sent. Only the boot that asked may spend it; 0 is a refusal."""

    id: str
    origin: str
    boot: int
    model: str
    period: int
    amount: float
    pool: Pool | None = None
    holder: str = ""


class Standing(msgspec.Struct, array_like=True, gc=False):
    """What an account, organisation or coalition has spent on a model in a period."""

    model: str
    period: int
    group: str
    plan: float = 0.0  # the largest among its members
    granted: float = 0.0
    rows: int = 0
    off_support: int = 0
    equivalent: float = 0.0
    precision: float = 0.0
    held: float = 0.0  # rows leased to replicas for large batches
    surveying: bool = False  # a measurement is on its way and may lower `equivalent`


class PoolLevel(msgspec.Struct, frozen=True):
    model: str
    period: int
    pool: Pool
    debited: float  # leases and overdrafts, less returns
    left: float


class Update(msgspec.Struct, kw_only=True, omit_defaults=True):
    """Every replica applies every update, in order, and skips a revision that it has seen."""

    revision: int
    ledger: str = ""  # names the coordinator's history: revisions compare only within one
    settled: dict[str, int] = {}  # origin -> the last seq that these figures include
    groups: dict[str, str] = {}  # actor -> its coalition's group, or "" for none
    exempt: dict[str, bool] = {}
    first_seen: dict[str, float] = {}  # of actors that have sent enough to become established
    erased: list[str] = []  # actors, by an operator or after a long silence
    standings: list[Standing] = []
    pools: list[PoolLevel] = []
    leases: list[Lease] = []
    # Origin -> seq of its Register. Such an update holds the whole state, for those origins only.
    welcomed: dict[str, int] = {}
    rejected: dict[str, tuple[int, str]] = {}  # origin -> seq of a Register, and why not

    def to_bytes(self) -> bytes:
        return codec.pack("update", VERSION, self)

    @classmethod
    def from_bytes(cls, data: bytes | memoryview) -> Update:
        return codec.unpack("update", VERSION, data, cls)
