"""A keep-alive HTTP/1.1 client for one upstream, on llhttp's parser.

A general client would be the largest cost of a request. This one also has no
redirects, cookies or proxies, none of which may happen here.
"""

import asyncio
import base64
from collections.abc import AsyncGenerator, Iterable
from urllib.parse import unquote, urlsplit

import httptools

from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front.errors import UpstreamError
from ringfence_services.sidecar.front.settings import MEBIBYTE

Headers = Iterable[tuple[str, str]]
Buffer = bytes | memoryview

MAX_RESPONSE = 256 * MEBIBYTE
MAX_IDLE_CONNECTIONS = 512
CONNECT_SECONDS = 5.0
_READ_AHEAD = MEBIBYTE


class Response:
    """A response whose head has arrived. Read it to the end or close it."""

    def __init__(self, connection: _Connection, timeout: float) -> None:
        self.status = 0
        self.raw_headers: list[tuple[bytes, bytes]] = []
        self.complete = False
        self._connection = connection
        self._timeout = timeout
        self._deadline = connection.loop.time() + timeout
        self._chunks: list[bytes] = []
        self._buffered = 0
        self._error: UpstreamError | None = None
        self._waiter: asyncio.Future[None] | None = None

    def header(self, lowercase_name: bytes) -> str:
        for name, value in self.raw_headers:
            if name.lower() == lowercase_name:
                return value.decode("latin-1")
        return ""

    async def read(self) -> bytes:
        while not self.complete:
            if self._buffered > MAX_RESPONSE:
                self._fail("the upstream's response is too large")
            await self._progress()
        return b"".join(self._chunks)

    async def chunks(self) -> AsyncGenerator[bytes]:
        """The body as it comes. The timeout starts again with each piece."""
        try:
            while self._chunks or not self.complete:
                if self._chunks:
                    chunk, self._chunks, self._buffered = b"".join(self._chunks), [], 0
                    yield chunk
                else:
                    self._deadline = self._connection.loop.time() + self._timeout
                    await self._progress()
        finally:
            self.close()

    def close(self) -> None:
        if not self.complete:
            self._connection.transport.abort()

    async def _progress(self) -> None:
        if self._error is None:
            self._waiter = self._connection.listen()
            try:
                await self._waiter
            except asyncio.CancelledError:
                self.close()
                raise
        if self._error is not None:
            raise self._error

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    def _fail(self, message: str, status: int = 502) -> None:
        if not self.complete and self._error is None:
            self._error = UpstreamError(message, status)
            self.close()
            self._wake()


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport
    response: Response

    def __init__(self, idle: dict[_Connection, None]) -> None:
        self.loop = asyncio.get_running_loop()
        self.dropped_unanswered = False
        self._idle = idle
        self._parser = httptools.HttpResponseParser(self)
        self._busy = self._head_only = False
        self._timer: asyncio.TimerHandle | None = None

    def send(self, head: bytes, body: Iterable[Buffer], timeout: float) -> Response:
        self.response = Response(self, timeout)
        self._busy, self._head_only = True, head.startswith(b"HEAD ")
        self.transport.writelines((head, *body))
        return self.response

    def listen(self) -> asyncio.Future[None]:
        """A future for the response to wait on. One timer serves many requests in a row."""
        self.transport.resume_reading()
        if self._timer is None:
            self._timer = self.loop.call_at(self.response._deadline, self._check_deadline)
        return self.loop.create_future()

    def _check_deadline(self) -> None:
        self._timer = None
        if self._busy and (response := self.response)._waiter and not response._waiter.done():
            if self.loop.time() < response._deadline:
                self._timer = self.loop.call_at(response._deadline, self._check_deadline)
            else:
                response._fail(f"the upstream did not answer within {response._timeout:g} s", 504)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            self._idle.pop(self, None)
            self.transport.abort()
            if self._busy:
                self.response._fail("the upstream's response is not HTTP/1")

    def connection_lost(self, error: Exception | None) -> None:
        self._idle.pop(self, None)
        if self._timer is not None:
            self._timer.cancel()
        if not self._busy or self.response._error:
            return
        response = self.response
        framed = response.header(b"content-length") or response.header(b"transfer-encoding")
        if response.status and not framed and error is None:
            self._finish()
        else:
            self.dropped_unanswered = not response.status
            response._fail("the upstream closed the connection before it had answered")

    def on_message_begin(self) -> None:
        if not self._busy:  # it must never pass for the answer to the next caller's request
            raise ValueError("a response to no request")

    def on_header(self, name: bytes, value: bytes) -> None:
        self.response.raw_headers.append((name, value))

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200:
            self.response.raw_headers.clear()
            return
        self.response.status = status
        self.response._wake()
        if self._head_only:
            self._finish()
            self.transport.close()

    def on_body(self, chunk: bytes) -> None:
        response = self.response
        response._chunks.append(chunk)
        response._buffered += len(chunk)
        if response._buffered > _READ_AHEAD:
            self.transport.pause_reading()
        response._wake()

    def on_message_complete(self) -> None:
        if not (self._busy and self.response.status):
            return
        self._finish()
        reusable = self._parser.should_keep_alive() and not self.transport.get_write_buffer_size()
        if reusable and len(self._idle) < MAX_IDLE_CONNECTIONS:
            self.transport.resume_reading()
            self._idle[self] = None
        else:
            self.transport.abort()

    def _finish(self) -> None:
        self._busy, self.response.complete = False, True
        self.response._wake()
        del self.response


class Upstream:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            port = parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError as error:
            raise InputError(f"the upstream's URL is not valid: {error}") from None
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise InputError("the upstream must be an http:// or https:// URL")
        self._address, self._tls = (parts.hostname, port), parts.scheme == "https"
        self._prefix, self._timeout = parts.path.rstrip("/"), timeout
        self._host = parts.netloc.rpartition("@")[2]
        login = unquote(f"{parts.username}:{parts.password or ''}") if parts.username else ""
        self._login = base64.b64encode(login.encode()).decode()
        self._idle: dict[_Connection, None] = {}

    async def request(self, method: str, path: str, headers: Headers, *body: Buffer) -> Response:
        """Wait for the response's head. `path` is already quoted, and no header holds CR or LF."""
        text = f"{method} {self._prefix}{path} HTTP/1.1\r\nHost: {self._host}\r\n"
        for name, value in headers:
            if not (self._login and name.lower() == "authorization"):
                text += f"{name}: {value}\r\n"
        if self._login:
            text += f"Authorization: Basic {self._login}\r\n"
        text += f"Content-Length: {sum(map(len, body))}\r\n\r\n"
        head = text.encode(errors="surrogateescape")
        if self._idle:
            connection = self._idle.popitem()[0]
            try:
                if not connection.transport.is_closing():
                    return await self._exchange(connection, head, body)
            except UpstreamError:
                # A server may close an idle connection just as a request sets out on it.
                if not connection.dropped_unanswered:
                    raise
        return await self._exchange(await self._connect(), head, body)

    def close(self) -> None:
        while self._idle:
            self._idle.popitem()[0].transport.close()

    async def _exchange(
        self, connection: _Connection, head: bytes, body: Iterable[Buffer]
    ) -> Response:
        response = connection.send(head, body, self._timeout)
        await response._progress()
        return response

    async def _connect(self) -> _Connection:
        try:
            async with asyncio.timeout(min(CONNECT_SECONDS, self._timeout)):
                _, connection = await asyncio.get_running_loop().create_connection(
                    lambda: _Connection(self._idle), *self._address, ssl=self._tls or None
                )
        except OSError as error:
            raise UpstreamError(f"cannot reach the upstream ({type(error).__name__})") from None
        if connection.transport.is_closing():
            raise UpstreamError("the upstream closed the connection before it had answered")
        return connection
