"""One partition's sketches: those in the table, and the rows since the last checkpoint."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Protocol

import msgspec

from ringfence.monitor.monitor import Monitor
from ringfence.monitor.sketch import Sketch
from ringfence.monitor.space import Space
from ringfence_schemas import codec
from ringfence_schemas.events import Survey
from ringfence_streams.agents.homework import Homework, Shelf

FORMAT, VERSION = "sketch index", 1
INDEX = b"index"
BLOCK = 128  # stored sketches in memory at a time

Changes = dict[bytes, bytes | None]  # None deletes


class Stored(Protocol):
    def read(self, partition: int, keys: list[bytes]) -> list[bytes | None]: ...

    def keys_from(self, partition: int, prefix: bytes) -> Iterator[bytes]: ...


class _Index(msgspec.Struct):
    """Stored in the same transaction as the sketches, so a replayed lesson never counts twice."""

    position: int = 0  # the first offset of the lessons that the table does not include
    shelves: list[Shelf] = []


def key_of(shelf: Shelf, account: str | None) -> bytes:
    """None is the whole service."""
    return msgspec.msgpack.encode((*shelf, account))


class Shelves:
    def __init__(self, stored: Stored, partition: int) -> None:
        self._stored, self._partition = stored, partition
        (data,) = stored.read(partition, [INDEX])
        index = codec.unpack(FORMAT, VERSION, data, _Index) if data else _Index()
        self.position, self._shelves = index.position, set(index.shelves)
        self._recent: dict[Shelf, Monitor] = {}
        self._deleted: set[bytes] = set()
        self.recent_rows = 0

    @property
    def deleting(self) -> bool:
        return bool(self._deleted)

    def learn(self, homework: Homework, spaces: Mapping[str, Space]) -> None:
        for shelf in self._shelves.difference(homework.shelves):
            self._shelves.remove(shelf)
            self._recent.pop(shelf, None)
            self._deleted.update(self._stored.keys_from(self._partition, key_of(shelf, None)[:-1]))
        for account in homework.erased:
            self._deleted.update(key_of(shelf, account) for shelf in self._shelves)
            for monitor in self._recent.values():
                monitor.forget(account)
        for rows in homework.rows:
            if rows.shelf in homework.shelves:
                if rows.shelf not in self._recent:
                    self._shelves.add(rows.shelf)
                    self._recent[rows.shelf] = Monitor(spaces[rows.shelf[2]])
                self._recent[rows.shelf].observe(rows.as_queries())
                self.recent_rows += len(rows.accounts)

    def sketches(self, survey: Survey) -> dict[str, Sketch]:
        """What the survey's accounts have learned under each profile."""
        accounts = survey.accounts if survey.group else None
        found = {}
        for shelf in self._shelves:
            if shelf[:2] == (survey.model, survey.period):
                keys = [key_of(shelf, account) for account in accounts or [None]]
                recent = [self._recent[shelf].sketch(accounts)] if shelf in self._recent else []
                parts = chain(filter(None, self._read(keys)), recent)
                if first := next(parts, None):
                    found[shelf[2]] = Sketch.total(chain([first], parts))
        return found

    def drain(self) -> Iterator[Changes]:
        """The changes that bring the table up to `position`. Store all before any other call."""
        yield dict.fromkeys(self._deleted)
        for shelf, monitor in self._recent.items():
            sketches = chain(monitor.sketches(), [(None, monitor.sketch(None))])
            while block := {key_of(shelf, name): new for name, new in islice(sketches, BLOCK)}:
                yield {
                    key: (new if old is None else old + new).to_bytes()
                    for (key, new), old in zip(block.items(), self._read(list(block)), strict=True)
                }
        self._recent, self._deleted, self.recent_rows = {}, set(), 0
        yield {INDEX: codec.pack(FORMAT, VERSION, _Index(self.position, sorted(self._shelves)))}

    def _read(self, keys: list[bytes]) -> Iterator[Sketch | None]:
        for start in range(0, len(keys), BLOCK):
            block = keys[start : start + BLOCK]
            for key, data in zip(block, self._stored.read(self._partition, block), strict=True):
                yield None if data is None or key in self._deleted else Sketch.from_bytes(data)
