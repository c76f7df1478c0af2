"""What the coordinator sends to the partitions of the sketch table, and what they send on."""

import zlib
from collections import defaultdict

import msgspec
import numpy as np

from ringfence.coordinator import Coordinator
from ringfence.queries import Queries
from ringfence.step import Step
from ringfence_schemas import codec
from ringfence_schemas.events import Survey

HOMEWORK, PARTIAL, VERSION = "homework", "partial", 1

Shelf = tuple[str, int, str]  # model, period, profile: sketches on one shelf can be added


class Rows(msgspec.Struct, array_like=True):
    """The columns of a lesson that the Monitor reads."""

    shelf: Shelf
    accounts: list[str]
    coords: np.ndarray
    noise: np.ndarray
    off_support: np.ndarray

    def as_queries(self) -> Queries:
        unread = np.zeros(len(self.accounts))
        return Queries(
            model=self.shelf[0],
            ts=unread,
            account=np.array(self.accounts, object),
            signals=unread,
            noise=self.noise,
            coords=self.coords,
            traits=unread,
            off_support=self.off_support,
        )


class Question(msgspec.Struct, array_like=True):
    survey: Survey  # with only this partition's accounts
    asked: int  # how many partitions were asked


class Homework(msgspec.Struct):
    revision: int
    ts: float
    shelves: list[Shelf]  # all that can still be asked about
    erased: list[str] = []
    rows: list[Rows] = []
    questions: list[Question] = []

    def to_bytes(self) -> bytes:
        return codec.pack(HOMEWORK, VERSION, self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Homework:
        return codec.unpack(HOMEWORK, VERSION, data, cls)


class Partial(msgspec.Struct):
    """One partition's share of the answer to a question."""

    revision: int
    ts: float
    question: Question
    partition: int
    sketches: dict[str, bytes]  # by profile

    def to_bytes(self) -> bytes:
        return codec.pack(PARTIAL, VERSION, self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Partial:
        return codec.unpack(PARTIAL, VERSION, data, cls)


def partition_of(name: str, partitions: int) -> int:
    return zlib.crc32(name.encode()) % partitions


def assign(step: Step, coordinator: Coordinator, partitions: int) -> dict[int, Homework]:
    """Deal a step's erasures, lessons and surveys out by account."""
    shelves = [
        (book.model, book.period, profile)
        for book in coordinator.ledger.books()
        for profile in coordinator.models[book.model].profiles
    ]
    work: defaultdict[int, Homework] = defaultdict(
        lambda: Homework(step.record.revision, step.record.ts, shelves)
    )
    for account in step.erased:
        work[partition_of(account, partitions)].erased.append(account)
    for model, period, profile, queries in step.lessons:
        accounts = queries.account.tolist()
        home = {account: partition_of(account, partitions) for account in set(accounts)}
        homes = np.fromiter(map(home.__getitem__, accounts), int, len(accounts))
        columns = queries.coords, queries.noise, queries.off_support
        for partition in set(home.values()):
            mine = np.flatnonzero(homes == partition)
            names = queries.account[mine].tolist()
            work[partition].rows.append(
                Rows((model, period, profile), names, *(column[mine] for column in columns))
            )
    for survey in step.surveys:
        members: dict[int, list[str]] = {} if survey.group else {p: [] for p in range(partitions)}
        for account in survey.accounts:
            members.setdefault(partition_of(account, partitions), []).append(account)
        for partition, accounts in members.items():
            part = msgspec.structs.replace(survey, accounts=tuple(accounts))
            work[partition].questions.append(Question(part, len(members)))
    return work
