"""The messages between the sidecar and its child."""

import asyncio
from typing import Any

import msgspec

from ringfence_schemas.events import Batch
from ringfence_schemas.updates import Update


class Events(msgspec.Struct, tag=True):
    batch: Batch


class Query(msgspec.Struct, tag=True):
    id: int
    sql: str
    params: dict[str, Any]


class Updates(msgspec.Struct, tag=True):
    updates: list[Update]


class Result(msgspec.Struct, tag=True):
    id: int
    columns: list[str] = []
    rows: str = ""  # JSON, since MessagePack has no integers above 64 bits
    error: str = ""


Message = Events | Query | Updates | Result

_decoder = msgspec.msgpack.Decoder(Message)


def send(writer: asyncio.StreamWriter, message: Message) -> None:
    data = msgspec.msgpack.encode(message)
    writer.writelines([len(data).to_bytes(8), data])


async def receive(reader: asyncio.StreamReader) -> Message | None:
    """None once the other side has gone."""
    try:
        return _decoder.decode(
            await reader.readexactly(int.from_bytes(await reader.readexactly(8)))
        )
    except asyncio.IncompleteReadError, ConnectionError:
        return None
