"""Sends a query log to Kafka."""

import asyncio
import hashlib
import secrets
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from tqdm import tqdm

from ringfence.protection import Call
from ringfence_schemas.errors import InputError
from ringfence_schemas.events import Batch, Event, Request
from ringfence_schemas.updates import Update
from ringfence_services.files.log import LogChunk
from ringfence_services.publish.observer import Observer
from ringfence_services.watch import Watch
from ringfence_streams.link import KafkaLink
from ringfence_streams.settings import KafkaSettings

WORKER_SECONDS = 20  # of silence, after which the events are left waiting in Kafka
EVENT_BYTES = 160  # besides the row itself


def origin_of(path: Path, model: str) -> str:
    """The same file has the same origin, so publishing it again adds only what was missing."""
    if not path.is_file():  # a pipe could not be read twice
        raise InputError(f"{path} is not a file")
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.sha256(model.encode()))
    return f"log-{digest.hexdigest()[:16]}"


def events_of(chunks: Iterable[LogChunk], model: Observer, origin: str) -> Iterator[list[Event]]:
    seq = 1  # the registration's
    for chunk in chunks:
        prepared = model.profile.space.prepare(chunk.inputs)
        columns = chunk.ts, chunk.account, chunk.org, chunk.signals(model.key)
        calls = []
        rows = zip(*(column.tolist() for column in columns), prepared[:, None], strict=True)
        for ts, account, org, signals, row in rows:
            seq += 1
            request = Request(
                seq=seq,
                ts=ts,
                id=f"{origin}-{seq}",
                model=model.name,
                account=account,
                rows=1,
                org=org,
                signals=tuple(signals),
                profile=model.profile.id,
            )
            calls.append(Call(request, row))
        model.observe(calls)
        yield [call.request for call in calls]


class Publication:
    """A spool that is filled as it is read. No row follows a registration that was refused."""

    def __init__(self, model: Observer, origin: str, chunks: Iterable[LogChunk], replace: bool):
        self.origin, self.released = origin, 0
        self.on_progress: Callable[[int], object] = lambda rows: None
        self._settled = 0
        # Under its own origin, or a second run's would be dropped as a repeat and go unanswered.
        registration = model.registration(time.time(), shadow=True, replace=replace)
        registration.seq = 1
        self._greeting = Batch(f"publish-{secrets.token_hex(6)}", [registration])
        self._events = events_of(chunks, model, origin)
        self._event_bytes = EVENT_BYTES + sum(model.profile.row_bytes)
        self._unsent: list[Event] = []
        self._welcomed, self._refusal = False, ""
        self._admitted, self._read_out, self._news = (asyncio.Event() for _ in range(3))

    async def read(self, after: int, max_bytes: int) -> Batch:
        if not after:
            return self._greeting
        await self._admitted.wait()
        self._unsent = [event for event in self._unsent if event.seq > after]
        if not self._unsent:
            try:
                self._unsent = await asyncio.to_thread(next, self._events, [])
            except OSError as error:  # which the link would take for an outage, and try again
                raise InputError(str(error)) from None
        if not self._unsent:
            self._read_out.set()
            await asyncio.Future()
        return Batch(self.origin, self._unsent[: max(1, max_bytes // self._event_bytes)])

    def release(self, seq: int) -> None:
        self.released = seq
        self.on_progress(seq - 1)

    def deliver(self, update: Update) -> None:
        greeter = self._greeting.origin
        if greeter in update.settled or self.origin in update.settled:
            self._welcomed = True
            self._refusal = self._refusal or update.rejected.get(greeter, (0, ""))[1]
            self._settled = update.settled.get(self.origin, self._settled)
            self._news.set()

    async def complete(self) -> None:
        """Returns once every row is in Kafka, and handled if a worker is there to do so."""
        await self._hear()
        self._admitted.set()
        await self._read_out.wait()
        while self._welcomed and self._settled < self.released and await self._hear():
            pass
        if self._settled < self.released:
            print("no worker has confirmed the rows; they wait in Kafka", file=sys.stderr)

    async def _hear(self) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._news.wait(), WORKER_SECONDS)
        if self._refusal:
            raise InputError(self._refusal)
        heard = self._news.is_set()
        self._news.clear()
        return heard


async def publish(kafka: KafkaSettings, publication: Publication, rows: int) -> None:
    async with AsyncExitStack() as stack:
        bar = stack.enter_context(tqdm(total=rows, unit=" rows", leave=False, disable=None))
        publication.on_progress = lambda sent: bar.update(sent - bar.n)
        completion = asyncio.ensure_future(publication.complete())
        watch = Watch(stack, KafkaLink(kafka).run(publication, publication.deliver), completion)
        await watch.until(asyncio.Event().wait())
        if not completion.done():
            raise KeyboardInterrupt
