"""Bounds on what clients can make the sidecar hold, and for how long."""

import asyncio
import zlib
from collections.abc import Callable
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front.errors import Rejection
from ringfence_services.sidecar.front.settings import MEBIBYTE, FrontSettings

MAX_HEAD = 64 * 1024
SMALL_BODY = 64 * 1024  # never refused, or a few large requests could shut everyone out
IDLE_SECONDS = 620  # longer than any load balancer keeps an idle connection
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def too_large(limit: int) -> Rejection:
    return Rejection(413, f"the request is larger than {limit / MEBIBYTE:g} MiB (--max-body-mb)")


def inflate(body: bytes, encoding: str, limit: int) -> bytes:
    """Undo a Content-Encoding without ever holding much more than `limit` bytes."""
    if encoding.lower() in ("", "identity"):
        return body
    if encoding.lower() not in ("gzip", "x-gzip", "deflate"):
        raise Rejection(415, f"Content-Encoding {encoding} is not supported; use gzip or deflate")
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        plain = inflater.decompress(body, limit + 1)
    except zlib.error:
        raise InputError(f"the body is not valid {encoding}") from None
    if len(plain) > limit:
        raise too_large(limit)
    if not inflater.eof or inflater.unused_data:
        raise InputError(f"the body is not one whole {encoding} stream")
    return plain


class Memory:
    """The bytes that all open requests hold."""

    def __init__(self, settings: FrontSettings) -> None:
        self.free = int(settings.max_in_flight_mb * MEBIBYTE)


class Share:
    """One request's part of the memory. Bytes count as they arrive, not when they are promised."""

    __slots__ = ("_memory", "held")

    def __init__(self, memory: Memory) -> None:
        self._memory, self.held = memory, 0

    def take(self, size: int) -> None:
        if size > self._memory.free and self.held + size > SMALL_BODY:
            raise Rejection(503, "too many large requests are open (--max-in-flight-mb)", 1)
        self._memory.free -= size
        self.held += size

    def release(self) -> None:
        self._memory.free += self.held
        self.held = 0


async def read_body(request: web.BaseRequest, share: Share, settings: FrontSettings) -> bytes:
    """The body as it was sent."""
    content, limit = request.content, settings.max_body
    chunks = []

    def keep(chunk: bytes) -> None:
        if share.held + len(chunk) > limit:
            raise too_large(limit)
        share.take(len(chunk))
        chunks.append(chunk)

    try:
        if content.is_eof():  # most bodies come with their head, and need no timer
            keep(content.read_nowait())
            return chunks[0]
        if (request.content_length or 0) > limit:
            raise too_large(limit)
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        async with asyncio.timeout(settings.client_timeout):
            while chunk := await content.readany():
                keep(chunk)
    except TimeoutError:
        message = f"the body did not arrive within {settings.client_timeout:g} s (--client-timeout)"
        raise Rejection(408, message) from None
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise InputError("the body was cut off or badly framed") from None
    return b"".join(chunks)


class GuardedServer(web.Server):
    """aiohttp's low-level server, with limits on connections that aiohttp does not set."""

    def __init__(
        self, handler: Any, reject: Callable[[Rejection], web.Response], settings: FrontSettings
    ) -> None:
        super().__init__(handler)
        self.reject, self.settings = reject, settings
        self.open: dict[_Connection, None] = {}  # oldest first

    def __call__(self) -> web.RequestHandler:
        return _Connection(self)


class _Connection(web.RequestHandler):
    def __init__(self, server: GuardedServer) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,
            auto_decompress=False,
            keepalive_timeout=IDLE_SECONDS,
            read_bufsize=MAX_HEAD,
        )
        self._server = server
        self._head_bytes = 0
        self._head_timer: asyncio.TimerHandle | None = None
        self._write_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        others = self._server.open
        others[self] = None
        if len(others) > self._server.settings.max_connections:
            # Dropping the oldest idle one means that silent clients cannot lock others out.
            next((each for each in others if each._awaits_request()), self)._drop()

    def connection_lost(self, exc: BaseException | None) -> None:
        self._server.open.pop(self, None)
        for timer in filter(None, (self._head_timer, self._write_timer)):
            timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._awaits_request():  # so this was only part of a head
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD:
                self._drop()
            elif data and self._head_timer is None:
                self._head_timer = self._drop_later()
        elif self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer, self._head_bytes = None, 0

    def pause_writing(self) -> None:
        super().pause_writing()
        self._write_timer = self._drop_later()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._write_timer is not None:
            self._write_timer.cancel()

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        cause = (message or "").partition("\n")[0].partition(":")[0]
        response = self._server.reject(Rejection(status, f"the request is not valid HTTP: {cause}"))
        response.force_close()
        return response

    def _awaits_request(self) -> bool:
        return self._waiter is not None and not self._waiter.done()

    def _drop_later(self) -> asyncio.TimerHandle:
        return self._loop.call_later(self._server.settings.client_timeout, self._drop)

    def _drop(self) -> None:
        self._server.open.pop(self, None)
        if self.transport is not None:
            self.transport.abort()
