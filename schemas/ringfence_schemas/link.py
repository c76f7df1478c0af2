"""The seam between a replica and whatever carries its events to the coordinator."""

from collections.abc import Callable
from typing import Protocol

from ringfence_schemas.events import Batch
from ringfence_schemas.updates import Update


class Spool(Protocol):
    """A replica's events, kept on disk until they are safe elsewhere."""

    origin: str
    released: int

    async def read(self, after: int, max_bytes: int) -> Batch:
        """The next events whose seq is above `after`. Waits until there is one."""

    def release(self, seq: int) -> None:
        """Events up to `seq` are durable elsewhere and need not be read again."""


class Link(Protocol):
    async def run(self, spool: Spool, deliver: Callable[[Update], None]) -> None:
        """Send events in order and deliver updates in order, through outages, until cancelled."""
