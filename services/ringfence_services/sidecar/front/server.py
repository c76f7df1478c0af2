"""The front's entry point, and the path of one HTTP request through it."""

import zlib
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import JSON, Reply
from ringfence_services.sidecar.front.connections import HttpRequest, listen
from ringfence_services.sidecar.front.errors import Rejection, as_rejection
from ringfence_services.sidecar.front.limits import allow_open_files, inflate
from ringfence_services.sidecar.front.routes import Route, find_route
from ringfence_services.sidecar.front.service import REQUEST_ID, Service, answer_headers
from ringfence_services.sidecar.front.settings import FrontSettings
from ringfence_services.sidecar.front.shadow import Shadow
from ringfence_services.sidecar.replica import Replica

__all__ = ["FrontSettings", "serve_front"]

MIN_GZIP_BYTES = 1024
_GZIP = 16 + zlib.MAX_WBITS


@asynccontextmanager
async def serve_front(
    replica: Replica, settings: FrontSettings, plans: Mapping[str, float]
) -> AsyncIterator[str]:
    """Serve clients, and yield the URL. On exit, open requests get `drain_timeout` to finish."""
    service = Service(replica, settings, plans)
    allow_open_files(2 * settings.max_connections + 1024)
    async with AsyncExitStack() as stack:
        stack.callback(service.close)
        if settings.grpc_port is not None:
            from ringfence_services.sidecar.front.grpc_server import serve_grpc

            await stack.enter_async_context(serve_grpc(service))
        handler = _Handler(service)
        yield await stack.enter_async_context(listen(handler.handle, settings, service.memory))


class _Handler:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._shadow = Shadow(service) if service.replica.shadow else None

    async def handle(self, http: HttpRequest) -> Reply:
        service = self._service
        route = find_route(http.method, http.target)
        request_id = ""
        try:
            if http.rejection:
                raise http.rejection
            if self._shadow:
                return await self._shadow.relay(http, route)
            if route.call:
                return await self._predict(http, route)
            if not route.inform:
                raise Rejection(404, f"{http.method} {route.path[:200]} is not served")
            reply = await route.inform(service.inquiries(route, http.headers))
        except Exception as error:
            rejection = as_rejection(error)
            request_id, headers = rejection.request_id, [*JSON, *rejection.headers()]
            reply = Reply(jsondata.encode(route.error(rejection)), headers, rejection.status)
            error.__traceback__ = None  # or it would hold the body until a collection
        added = REQUEST_ID, request_id or service.replica.request_id()
        return Reply(reply.body, [*reply.headers, added], reply.status)

    async def _predict(self, http: HttpRequest, route: Route) -> Reply:
        service, headers, body = self._service, http.headers, http.take_body()
        caller = service.identity.caller(http.peer, headers)
        if encoding := headers.get("Content-Encoding"):
            body = inflate(body, encoding, service.settings.max_body)
            http.share.release()
            http.share.take(len(body))
        assert route.call
        call = route.call(service.request(service.backend(route, body), route, headers, body))
        try:
            answer = await service.answer(call, caller, call.fetch)
        except BaseException:
            call.close()
            raise
        content, usual, _ = call.write(answer.outputs)
        added = [*usual, *answer_headers(answer)]
        if isinstance(content, bytes) and len(content) >= MIN_GZIP_BYTES and _accepts_gzip(http):
            return Reply(zlib.compress(content, 1, _GZIP), [*added, ("Content-Encoding", "gzip")])
        return Reply(content, added)


def _accepts_gzip(http: HttpRequest) -> bool:
    return "gzip" in http.headers.get("Accept-Encoding", "").lower().replace(" ", "").split(",")
