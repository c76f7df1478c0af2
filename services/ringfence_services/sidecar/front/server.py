"""The HTTP server that clients talk to."""

import zlib
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AsyncExitStack, aclosing, asynccontextmanager

from aiohttp import web

from ringfence.privacy.mechanism import UpstreamFault
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import JSON, Reply
from ringfence_services.sidecar.front.errors import Rejection, as_rejection
from ringfence_services.sidecar.front.limits import GuardedServer, Share, inflate, read_body
from ringfence_services.sidecar.front.routes import ErrorForm, Route, find_route, plain_error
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
    handler = _Handler(service)
    server = GuardedServer(handler.handle, handler.reject, settings)
    runner = web.ServerRunner(server, shutdown_timeout=settings.drain_timeout)
    async with AsyncExitStack() as stack:
        stack.callback(service.close)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
        except OSError as error:
            where = f"{settings.host}:{settings.port}"
            raise InputError(f"cannot listen on {where}: {error.strerror}") from None
        if settings.grpc_port is not None:
            from ringfence_services.sidecar.front.grpc_server import serve_grpc

            await stack.enter_async_context(serve_grpc(service))
        host, port = runner.addresses[0][:2]
        yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Handler:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._shadow = Shadow(service) if service.replica.shadow else None

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        service = self._service
        route = find_route(http.method, http.raw_path)
        share = Share(service.memory)
        try:
            if self._shadow:
                body = await read_body(http, share, service.settings)
                return await _respond(http, await self._shadow.relay(http, route, body), {})
            if route.call:
                return await self._predict(http, route, share)
            if route.inform:
                reply = await route.inform(service.inquiries(route, http.headers))
                return await _respond(http, reply, {REQUEST_ID: service.replica.request_id()})
            raise Rejection(404, f"{http.method} {route.path[:200]} is not a route that is served")
        except Exception as error:
            response = self.reject(as_rejection(error), route.error)
            if not http.content.is_eof():
                response.force_close()
            return response
        finally:
            share.release()

    def reject(self, rejection: Rejection, form: ErrorForm = plain_error) -> web.Response:
        request_id = rejection.request_id or self._service.replica.request_id()
        headers = {**dict(JSON), **rejection.headers(), REQUEST_ID: request_id}
        body = jsondata.encode(form(rejection))
        return web.Response(body=body, status=rejection.status, headers=headers)

    async def _predict(
        self, http: web.BaseRequest, route: Route, share: Share
    ) -> web.StreamResponse:
        service, headers = self._service, http.headers
        caller = service.identity.caller(http.remote or "", headers)
        body = await read_body(http, share, service.settings)
        if encoding := headers.get("Content-Encoding"):
            body = inflate(body, encoding, service.settings.max_body)
            share.release()
            share.take(len(body))
        assert route.call
        call = route.call(service.request(service.backend(route, body), route, headers, body))
        try:
            answer = await service.answer(call, caller, call.fetch)
            reply, added = call.write(answer.outputs), answer_headers(answer)
            large = isinstance(reply.body, bytes) and len(reply.body) >= MIN_GZIP_BYTES
            if large and _accepts_gzip(headers.get("Accept-Encoding", "")):
                reply = reply._replace(body=zlib.compress(reply.body, 1, _GZIP))  # type: ignore[arg-type]
                added["Content-Encoding"] = "gzip"
            return await _respond(http, reply, added)
        finally:
            call.close()


def _accepts_gzip(header: str) -> bool:
    return "gzip" in header.lower().replace(" ", "").split(",")


async def _respond(
    http: web.BaseRequest, reply: Reply, added: Mapping[str, str]
) -> web.StreamResponse:
    headers = [*reply.headers, *added.items()]
    if isinstance(reply.body, bytes):
        return web.Response(body=reply.body, status=reply.status, headers=headers)
    return await _stream(http, web.StreamResponse(status=reply.status, headers=headers), reply.body)


async def _stream(
    http: web.BaseRequest, response: web.StreamResponse, body: AsyncGenerator[bytes, None]
) -> web.StreamResponse:
    async with aclosing(body):
        try:
            async for chunk in body:
                await response.prepare(http)
                await response.write(chunk)
        except (ConnectionError, UpstreamFault):
            if http.transport is not None:  # so that the client cannot take a part for the whole
                http.transport.abort()
    return response
