"""Clients' HTTP/1.1 connections, on llhttp's parser, with a bound on every wait and buffer.

General servers leave slow heads, slow readers and the total of open bodies unbounded, and cost
as much CPU a request as the protection itself.
"""

import asyncio
import math
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from http.client import responses

import httptools
from multidict import CIMultiDict

from ringfence.privacy.mechanism import UpstreamFault
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front.backend import Reply
from ringfence_services.sidecar.front.errors import Rejection
from ringfence_services.sidecar.front.limits import Memory, Share, too_large
from ringfence_services.sidecar.front.settings import FrontSettings

MAX_HEAD, MAX_TARGET, MAX_HEADERS, MAX_PIPELINED = 64 * 1024, 8192, 128, 64
IDLE_SECONDS = 620  # longer than load balancers keep an idle connection
LINGER_SECONDS = 10  # for a refused client to stop sending, and so to see why it was refused
SWEEP_SECONDS = 0.5


class HttpRequest:
    """A whole request, or as much of one as came before `rejection`."""

    __slots__ = (
        "chunks",
        "headers",
        "keep_alive",
        "method",
        "peer",
        "rejection",
        "share",
        "target",
    )

    def __init__(self, peer: str, share: Share) -> None:
        self.peer, self.share = peer, share
        self.method = self.target = ""
        self.headers: CIMultiDict[str] = CIMultiDict()
        self.chunks: list[bytes] = []
        self.keep_alive = False
        self.rejection: Rejection | None = None

    def take_body(self) -> bytes:
        chunks, self.chunks = self.chunks, []
        return b"".join(chunks)

    def release(self) -> None:
        self.chunks.clear()
        self.share.release()


Handler = Callable[[HttpRequest], Awaitable[Reply]]


@asynccontextmanager
async def listen(handle: Handler, settings: FrontSettings, memory: Memory) -> AsyncIterator[str]:
    """Yield the URL. On exit, open requests get `drain_timeout` to finish."""
    connections: dict[_Connection, None] = {}  # oldest first
    loop = asyncio.get_running_loop()

    async def sweep() -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            for late in [each for each in connections if each.deadline < loop.time()]:
                late.time_out()

    try:
        server = await loop.create_server(
            lambda: _Connection(handle, settings, memory, connections),
            settings.host,
            settings.port,
            backlog=1024,
        )
    except OSError as error:
        where = f"{settings.host}:{settings.port}"
        raise InputError(f"cannot listen on {where}: {error.strerror}") from None
    sweeper = asyncio.create_task(sweep())
    try:
        host, port = server.sockets[0].getsockname()[:2]
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    finally:
        server.close()
        tasks = [connection.stop() for connection in list(connections)]
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*tasks), settings.drain_timeout)
        sweeper.cancel()


class _Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(
        self,
        handle: Handler,
        settings: FrontSettings,
        memory: Memory,
        connections: dict[_Connection, None],
    ) -> None:
        self._handle, self._settings, self._memory = handle, settings, memory
        self._connections, self._max_body = connections, settings.max_body
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpRequestParser(self)
        self._reading: HttpRequest | None = None
        self._queue: deque[HttpRequest] = deque()  # the first is being answered
        self._waiter: asyncio.Future[None] | None = None
        self._unparsed = 0  # bytes of the head or trailer that is being read
        self._refused = self._stopping = self._blocked = False
        self.deadline = self._loop.time() + IDLE_SECONDS

    def stop(self) -> asyncio.Task[None]:
        self._stopping = True
        if not self._queue and (self._refused or not self._reading):
            self._transport.close()
        return self._task

    def time_out(self) -> None:
        if self._reading and not self._queue:
            seconds = self._settings.client_timeout
            self._refuse(Rejection(408, f"the request took over {seconds:g} s (--client-timeout)"))
        else:
            self._transport.abort()

    # What the transport says.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport  # type: ignore[assignment]
        self._transport.set_write_buffer_limits(0)  # any unsent byte starts the reader's clock
        self._peer = (transport.get_extra_info("peername") or ("",))[0]
        self._task = self._loop.create_task(self._serve())
        self._connections[self] = None
        if len(self._connections) > self._settings.max_connections:
            # Dropping the oldest idle one means that silent clients cannot lock others out.
            oldest = next(each for each in self._connections if not each._queue)
            del self._connections[oldest]
            oldest._transport.abort()

    def connection_lost(self, error: Exception | None) -> None:
        self._wake()

    def pause_writing(self) -> None:
        self._blocked, self.deadline = True, self._loop.time() + self._settings.client_timeout

    def resume_writing(self) -> None:
        self._blocked, self.deadline = False, math.inf
        self._wake()

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        self._unparsed += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError as error:
            raised = error.__context__  # by one of the callbacks below
            usual = Rejection(400, f"the request is not valid HTTP: {error}")
            self._refuse(raised if isinstance(raised, Rejection) else usual)
        else:
            if self._unparsed > MAX_HEAD:
                self._refuse(Rejection(431, f"the request's head is over {MAX_HEAD} bytes"))

    # What the parser says.

    def on_message_begin(self) -> None:
        self._reading = self._last = HttpRequest(self._peer, Share(self._memory))
        if len(self._queue) >= MAX_PIPELINED:
            raise Rejection(503, f"over {MAX_PIPELINED} requests are waiting on this connection")
        if not self._queue:
            self.deadline = self._loop.time() + self._settings.client_timeout

    def on_url(self, part: bytes) -> None:
        if len(self._last.target) + len(part) > MAX_TARGET:
            raise Rejection(414, f"the URL is over {MAX_TARGET} bytes")
        self._last.target += part.decode(errors="surrogateescape")

    def on_header(self, name: bytes, value: bytes) -> None:
        request = self._last
        if not request.method:  # a trailer must not add to what the gateway has said
            request.headers.add(name.decode(), value.decode(errors="surrogateescape"))
            if len(request.headers) > MAX_HEADERS:
                raise Rejection(431, f"the request has over {MAX_HEADERS} headers")

    def on_headers_complete(self) -> None:
        request, parser, self._unparsed = self._last, self._parser, 0
        request.method = parser.get_method().decode()
        request.keep_alive = parser.should_keep_alive() and parser.get_http_version() == "1.1"
        if int(request.headers.get("Content-Length", 0)) > self._max_body:
            raise too_large(self._max_body)
        if "Expect" in request.headers and not self._queue:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, chunk: bytes) -> None:
        request, self._unparsed = self._last, 0
        if request.share.held + len(chunk) > self._max_body:
            raise too_large(self._max_body)
        request.share.take(len(chunk))
        if (
            request.chunks and len(request.chunks[-1]) < 4096
        ):  # tiny ones would outweigh their bytes
            chunk = request.chunks.pop() + chunk
        request.chunks.append(chunk)

    def on_message_complete(self) -> None:
        if not self._parser.should_upgrade():
            self._enqueue(self._last)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's client offers HTTP/2 with each request, and the parser then skips the body."""
        request = self._last
        if request.headers.popall("Upgrade", None) is None:
            self._refuse(Rejection(405, f"{request.method} is not served"))
            return
        lines = [f"{request.method} {request.target} HTTP/1.1"]
        lines += [f"{name}: {value}" for name, value in request.headers.items()]
        self._parser = httptools.HttpRequestParser(self)
        head = "\r\n".join([*lines, "", ""]).encode(errors="surrogateescape")
        self.data_received(head + rest)

    def _refuse(self, rejection: Rejection) -> None:
        request = self._reading or HttpRequest(self._peer, Share(self._memory))
        request.rejection, request.keep_alive, self._refused = rejection, False, True
        request.release()
        self._enqueue(request)

    def _enqueue(self, request: HttpRequest) -> None:
        self._reading, self._unparsed = None, 0
        if self._queue:
            self._transport.pause_reading()
        else:
            self.deadline = math.inf
        self._queue.append(request)
        self._wake()

    # Answering, in order.

    async def _serve(self) -> None:
        queue, transport = self._queue, self._transport
        try:
            while not transport.is_closing():
                if not queue:
                    await self._event()
                    continue
                request = queue[0]
                await self._write(request, await self._handle(request))
                queue.popleft().release()
                if not queue:
                    transport.resume_reading()
                    seconds = self._settings.client_timeout if self._reading else IDLE_SECONDS
                    self.deadline = self._loop.time() + seconds
                if self._stopping or not (request.keep_alive or request.rejection):
                    transport.close()
                elif request.rejection and not transport.is_closing():
                    transport.write_eof()
                    self.deadline = self._loop.time() + LINGER_SECONDS
        except ConnectionError:
            pass
        finally:
            for request in filter(None, [*queue, self._reading]):
                request.release()
            self._connections.pop(self, None)
            if not transport.is_closing():
                transport.abort()

    async def _write(self, request: HttpRequest, reply: Reply) -> None:
        body, status = reply.body, reply.status
        text = f"HTTP/1.1 {status} {responses.get(status, '')}\r\n"
        for name, value in reply.headers:
            text += f"{name}: {value}\r\n"
        if self._stopping or not request.keep_alive:
            text += "Connection: close\r\n"
        if isinstance(body, bytes):
            head = f"{text}Content-Length: {len(body)}\r\n\r\n".encode(errors="surrogateescape")
            await self._send(head, b"" if request.method == "HEAD" else body)
        else:
            text += "Transfer-Encoding: chunked\r\n\r\n" if request.keep_alive else "\r\n"
            await self._stream(text.encode(errors="surrogateescape"), body, request.keep_alive)

    async def _stream(self, head: bytes, body: AsyncGenerator[bytes], framed: bool) -> None:
        try:
            async with aclosing(body):
                async for chunk in body:
                    await self._send(
                        head, b"%x\r\n%s\r\n" % (len(chunk), chunk) if framed else chunk
                    )
                    head = b""
        except UpstreamFault:  # the client must not take a part for the whole
            raise ConnectionAbortedError from None
        await self._send(head, b"0\r\n\r\n" if framed else b"")

    async def _send(self, head: bytes, body: bytes) -> None:
        if self._transport.is_closing():
            raise ConnectionResetError
        self._transport.writelines((head, body))
        while self._blocked and not self._transport.is_closing():
            await self._event()

    def _event(self) -> asyncio.Future[None]:
        self._waiter = self._loop.create_future()
        return self._waiter

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)
