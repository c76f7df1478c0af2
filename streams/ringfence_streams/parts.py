"""Carries a value of any size as Kafka messages that fit the brokers' default limit."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import msgspec

from ringfence_schemas.errors import InputError

PART_BYTES = 900_000
HEADER = "ringfence-part"  # ID/INDEX/COUNT
ABANDONED_AFTER = 100_000  # offsets; a sender that dies half-way sends the whole value again

Headers = Sequence[tuple[str, bytes]]


class Received(Protocol):
    """A message as aiokafka or Faust hands it over."""

    offset: int
    partition: int
    value: bytes | None
    headers: Headers


class Message(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int = 0
    headers: Headers = ()


def split(topic: str, value: bytes, partition: int = 0) -> list[Message]:
    if len(value) <= PART_BYTES:
        return [Message(topic, value, None, partition)]
    name, starts = secrets.token_hex(8), range(0, len(value), PART_BYTES)
    return [
        Message(
            topic,
            value[start : start + PART_BYTES],
            None,
            partition,
            [(HEADER, f"{name}/{index}/{len(starts)}".encode())],
        )
        for index, start in enumerate(starts)
    ]


def place_of(message: Received) -> tuple[bytes, int, int]:
    """The id of the value that this is a part of, its index, and the number of parts."""
    header = dict(message.headers or ()).get(HEADER)
    try:
        name, index, count = (header or b"/0/1").split(b"/")
        return name, int(index), int(count)
    except ValueError:
        raise InputError(f"its {HEADER} header is not ID/INDEX/COUNT") from None


class Joiner(msgspec.Struct):
    """Puts values back together. Those of several senders may be interleaved."""

    unfinished: dict[bytes, tuple[int, list[bytes]]] = {}  # id -> latest offset, parts so far

    def is_orphan(self, message: Received) -> bool:
        """Whether its value began before the oldest message that was read, as after a trim."""
        name, index, _ = place_of(message)
        return index > 0 and name not in self.unfinished

    def add(self, message: Received) -> bytes | None:
        """The whole value, if this was its last part."""
        if self.unfinished:
            oldest = message.offset - ABANDONED_AFTER
            self.unfinished = {k: v for k, v in self.unfinished.items() if v[0] > oldest}
        name, index, count = place_of(message)
        parts = self.unfinished.pop(name, (0, []))[1]
        if index == 0:
            parts = []  # a consumer that has been moved back reads the same parts again
        elif index != len(parts):
            raise InputError("it is a part of a value whose other parts are missing")
        parts.append(message.value or b"")
        if len(parts) >= count:
            return b"".join(parts)
        self.unfinished[name] = message.offset, parts
        return None
