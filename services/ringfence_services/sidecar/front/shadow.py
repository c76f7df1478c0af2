"""Shadow mode: relay each exchange unchanged, and tell the replica about those it can read."""

import logging

from ringfence.privacy.mechanism import UpstreamFault
from ringfence_services.sidecar.front.backend import Call, Outputs, Reply
from ringfence_services.sidecar.front.connections import HttpRequest
from ringfence_services.sidecar.front.errors import as_rejection
from ringfence_services.sidecar.front.limits import inflate
from ringfence_services.sidecar.front.routes import Route
from ringfence_services.sidecar.front.service import REQUEST_ID, Service
from ringfence_services.sidecar.front.upstream import Headers, Response, Upstream

log = logging.getLogger(__name__)

_PER_CONNECTION = {
    *("connection", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding"),
    *("upgrade", "expect", "host", "content-length"),
}


class Shadow:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._unread = 0

    async def relay(self, http: HttpRequest, route: Route) -> Reply:
        service, body = self._service, http.take_body()
        call, upstream = None, None
        try:
            if route.call:
                encoding = http.headers.get("Content-Encoding", "")
                plain = inflate(body, encoding, service.settings.max_body)
                backend = service.backend(route, plain)
                upstream = backend.upstream
                caller = service.identity.caller(http.peer, http.headers)
                call = route.call(service.request(backend, route, http.headers, plain))
        except Exception as error:
            self._note(error)
        _, mark, query = http.target.partition("?")
        response = await (upstream or self._upstream(route)).request(
            http.method, route.path + mark + query, _end_to_end(http.headers.items()), body
        )
        pairs = (
            (name.decode(), value.decode(errors="surrogateescape"))
            for name, value in response.raw_headers
        )
        headers = list(_end_to_end(pairs))
        whole = response.complete or (call is not None and not call.streams)
        content = await response.read() if whole else None
        request_id = ""
        if call is not None:
            try:
                answer = await service.answer(call, caller, lambda: _read(call, response, content))
                request_id = answer.request_id
            except Exception as error:
                self._note(error)
        headers.append((REQUEST_ID, request_id or service.replica.request_id()))
        return Reply(response.chunks() if content is None else content, headers, response.status)

    def _upstream(self, route: Route) -> Upstream:
        upstreams = self._service.upstreams
        if len(upstreams) == 1 or (route.inform and not route.model):
            return next(iter(upstreams.values()))
        return self._service.backend(route._replace(model_in_body=False)).upstream

    def _note(self, error: Exception) -> None:
        self._unread += 1
        if self._unread.bit_count() == 1:  # ever more rarely
            cause = as_rejection(error).message
            log.warning("%d relayed requests would have failed; the last: %s", self._unread, cause)


async def _read(call: Call, response: Response, content: bytes | None) -> Outputs:
    if response.status != 200:
        raise UpstreamFault(f"the upstream's status was {response.status}")
    if call.streams or content is None:
        return {}
    try:
        return call.outputs(response, content)
    except UpstreamFault:  # the client has its answer all the same, so it counts
        return {}


def _end_to_end(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in _PER_CONNECTION]
