"""The V2 gRPC server that clients talk to. The upstream is still called over HTTP."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import quote, unquote

import grpc
import msgspec
from google.protobuf.message import DecodeError
from multidict import CIMultiDict

from ringfence.privacy.mechanism import UpstreamFault
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front.backend import Outputs, Request
from ringfence_services.sidecar.front.errors import Rejection, as_rejection
from ringfence_services.sidecar.front.identity import without_port
from ringfence_services.sidecar.front.limits import Share
from ringfence_services.sidecar.front.protocols import metadata
from ringfence_services.sidecar.front.protocols.v2 import V2Call
from ringfence_services.sidecar.front.protocols.v2_grpc import as_http, as_response
from ringfence_services.sidecar.front.protocols.v2_messages import messages
from ringfence_services.sidecar.front.routes import Route, find_route
from ringfence_services.sidecar.front.service import REQUEST_ID, Service, answer_headers
from ringfence_services.sidecar.front.settings import FrontSettings

log = logging.getLogger(__name__)

MAX_CALLS = 512
SLOW_SECONDS = 0.5

_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.NOT_FOUND,
    408: grpc.StatusCode.DEADLINE_EXCEEDED,
    413: grpc.StatusCode.OUT_OF_RANGE,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
    502: grpc.StatusCode.UNAVAILABLE,
    503: grpc.StatusCode.UNAVAILABLE,
    504: grpc.StatusCode.DEADLINE_EXCEEDED,
}


class _Exchange(msgspec.Struct):
    service: Service
    message: Any
    peer: str
    headers: CIMultiDict[str]
    added: dict[str, str]

    def inquiries(self, route: Route) -> list[Request]:
        return self.service.inquiries(route, self.headers)


class _Inbox:
    """grpcio hides a message's size until it is whole, so a slow one may be of the largest."""

    def __init__(self, settings: FrontSettings) -> None:
        self._seconds, self._loop = settings.client_timeout, asyncio.get_running_loop()
        self._room = settings.max_in_flight_mb // settings.max_body_mb
        self._slow: set[asyncio.Timeout] = set()

    async def receive(self, context: Any) -> bytes:
        wait = asyncio.timeout(self._seconds)
        timer = self._loop.call_later(min(SLOW_SECONDS, self._seconds / 2), self._make_room, wait)
        try:
            async with wait:
                data = await context.read()
        except TimeoutError:
            if wait not in self._slow:
                raise Rejection(
                    503, "too many slow calls are open (--max-in-flight-mb)", 1
                ) from None
            raise Rejection(408, f"the message did not arrive within {self._seconds:g} s") from None
        finally:
            timer.cancel()
            self._slow.discard(wait)
        if data is grpc.aio.EOF:
            raise InputError("the call has no message")
        return data

    def _make_room(self, wait: asyncio.Timeout) -> None:
        if len(self._slow) < self._room:
            self._slow.add(wait)
        elif not wait.expired():  # not at once: a busy loop may have the message waiting
            wait.reschedule(self._loop.time() + SLOW_SECONDS / 2)


@asynccontextmanager
async def serve_grpc(service: Service) -> AsyncIterator[None]:
    settings = service.settings
    options = [("grpc.max_receive_message_length", settings.max_body), ("grpc.so_reuseport", 0)]
    server = grpc.aio.server(options=options, maximum_concurrent_rpcs=MAX_CALLS)
    # Taken as streams, so that the wait for each call's one message can be timed.
    handle = partial(_handle, service, _Inbox(settings))
    handlers = {
        name: grpc.stream_unary_rpc_method_handler(partial(handle, kind, method))
        for name, (kind, method) in _METHODS.items()
    }
    generic = grpc.method_handlers_generic_handler("inference.GRPCInferenceService", handlers)
    server.add_generic_rpc_handlers([generic])
    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    try:
        port = server.add_insecure_port(f"{host}:{settings.grpc_port}")
    except RuntimeError:
        raise InputError(f"cannot listen on {host}:{settings.grpc_port} for gRPC") from None
    await server.start()
    log.info("serving gRPC on %s:%d", host, port)
    try:
        yield
    finally:
        await server.stop(settings.drain_timeout)


async def _handle(
    service: Service,
    inbox: _Inbox,
    kind: Any,
    method: Callable[[_Exchange], Awaitable[Any]],
    _: Any,
    context: Any,
) -> bytes:
    share, added = Share(service.memory), {REQUEST_ID: service.replica.request_id()}
    try:
        data = await inbox.receive(context)
        share.take(len(data))
        try:
            message = kind.FromString(data)
        except DecodeError:
            raise InputError("the message is not valid protobuf") from None
        peer = without_port(unquote(context.peer()).partition(":")[2])
        given = context.invocation_metadata()
        headers = CIMultiDict((k, v) for k, v in given if isinstance(v, str) and v.isprintable())
        response = await method(_Exchange(service, message, peer, headers, added))
    except Exception as error:
        rejection = as_rejection(error)
        added.update(
            [(REQUEST_ID, rejection.request_id or added[REQUEST_ID]), *rejection.headers()]
        )
        code = _CODES.get(rejection.status, grpc.StatusCode.INTERNAL)
        await context.abort(code, rejection.message, _metadata(added))
    finally:
        share.release()
    await context.send_initial_metadata(_metadata(added))
    return response.SerializeToString()


def _metadata(headers: dict[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((name.lower(), value) for name, value in headers.items())


def _route(method: str, name: str, version: str, action: str) -> Route:
    path = f"/v2/models/{quote(name[:512], safe='')}"
    path += f"/versions/{quote(version[:512], safe='')}" if version else ""
    route = find_route(method, path + action)
    if not name or (route.model, route.version) != (name, version):
        raise Rejection(404, "there is no such model or version")
    return route


async def _infer(exchange: _Exchange) -> Any:
    service, message = exchange.service, exchange.message
    route = _route("POST", message.model_name, message.model_version, "/infer")
    body, framing = as_http(message)
    exchange.headers.update(list(framing))
    call = V2Call(service.request(service.backend(route), route, exchange.headers, body))
    identify = partial(service.identity.caller, exchange.peer, exchange.headers)
    if service.replica.shadow:
        outputs = await call.fetch_as_asked()

        async def fetched() -> Outputs:
            return outputs

        with suppress(InputError, Rejection, UpstreamFault):
            answer = await service.answer(call, identify(), fetched)
            exchange.added[REQUEST_ID] = answer.request_id
    else:
        answer = await service.answer(call, identify(), call.fetch)
        exchange.added.update(answer_headers(answer))
        outputs = answer.outputs
    return as_response(message, call.selected(outputs))


async def _live(exchange: _Exchange) -> Any:
    return messages.Flag(value=True)


async def _ready(exchange: _Exchange) -> Any:
    reply = await metadata.ready(exchange.inquiries(find_route("GET", "/v2/health/ready")))
    return messages.Flag(value=reply.status == 200)


async def _model_ready(exchange: _Exchange) -> Any:
    route = _route("GET", exchange.message.name, exchange.message.version, "/ready")
    return messages.Flag(value=await metadata.is_ready(exchange.inquiries(route)[0]))


async def _server(exchange: _Exchange) -> Any:
    return messages.Server(**metadata.SERVER)


async def _model(exchange: _Exchange) -> Any:
    route = _route("GET", exchange.message.name, exchange.message.version, "")
    model = await metadata.describe(exchange.inquiries(route)[0])
    return messages.Model(**msgspec.to_builtins(model))


_METHODS = {
    "ServerLive": (messages.Named, _live),
    "ServerReady": (messages.Named, _ready),
    "ServerMetadata": (messages.Named, _server),
    "ModelReady": (messages.Named, _model_ready),
    "ModelMetadata": (messages.Named, _model),
    "ModelInfer": (messages.Request, _infer),
}
