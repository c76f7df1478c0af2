"""What the HTTP and gRPC servers share: models, callers, memory, and the way to the replica."""

import math
from collections.abc import Awaitable, Callable, Mapping

import msgspec
from multidict import MultiMapping

from ringfence.caller import Caller
from ringfence.queries import Inputs, arrays_of, count_rows
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import Backend, Call, Outputs, Request
from ringfence_services.sidecar.front.errors import Rejection
from ringfence_services.sidecar.front.identity import Identity
from ringfence_services.sidecar.front.limits import (
    ROW_BYTES,
    VALUE_BYTES,
    Memory,
    Share,
    check_values,
)
from ringfence_services.sidecar.front.routes import Route
from ringfence_services.sidecar.front.settings import FrontSettings
from ringfence_services.sidecar.front.upstream import Headers, Upstream
from ringfence_services.sidecar.replica import Answer, Replica

REQUEST_ID, NOISE = "Ringfence-Request-Id", "Ringfence-Noise"
NOISE_STEPS = (1, 1.5, 2, 3, 5, 7)  # in each decade


class _Named(msgspec.Struct):
    model: str | None = None


_NAMED = msgspec.json.Decoder(_Named)


class Service:
    def __init__(
        self, replica: Replica, settings: FrontSettings, plans: Mapping[str, float]
    ) -> None:
        self.replica, self.settings = replica, settings
        self.identity = Identity(settings, plans, replica.key)
        self.memory, self._max_body = Memory(settings), settings.max_body
        urls = {served.upstream for served in replica.models.values()}
        self.upstreams = {url: Upstream(url, settings.upstream_timeout) for url in urls}
        self.backends = {
            name: Backend(name, served, self.upstreams[served.upstream], replica.shadow)
            for name, served in replica.models.items()
        }

    def backend(self, route: Route, body: bytes = b"") -> Backend:
        name = (jsondata.decode(body, _NAMED).model or "") if route.model_in_body else route.model
        if name in self.backends:
            return self.backends[name]
        if not name and len(self.backends) == 1:
            return next(iter(self.backends.values()))
        served = ", ".join(self.backends)
        if name:
            raise Rejection(404, f"model {name[:100]} is not served; the models are {served}")
        where = "in `model`" if route.model_in_body else f"as in /models/NAME{route.path}"
        raise Rejection(404, f"name one of the models ({served}) {where}")

    def request(
        self, backend: Backend, route: Route, headers: MultiMapping[str], body: bytes = b""
    ) -> Request:
        if len(body) > self._max_body // 4:
            check_values(body.count(b","), self._max_body)  # before they are parsed
        names = self.settings.forward_header
        forwarded = [(name, headers[name]) for name in names if name in headers]
        return Request(backend, route.path, route.version, headers, body, forwarded)

    def inquiries(self, route: Route, headers: MultiMapping[str]) -> list[Request]:
        """A health or metadata request, for the model that it names or else for each."""
        backends = [self.backend(route)] if route.model else self.backends.values()
        return [self.request(backend, route, headers) for backend in backends]

    async def answer(
        self, call: Call, caller: Caller, fetch: Callable[[], Awaitable[Outputs]]
    ) -> Answer:
        most_rows, most_text = self.settings.max_rows, self.settings.max_characters
        if (rows := count_rows(call.inputs)) > most_rows:
            raise Rejection(413, f"{rows} rows are more than {most_rows} (--max-rows)")
        if call.backend.takes_text and _characters(call.inputs) > most_text:
            raise Rejection(413, f"the text is over {most_text} characters (--max-characters)")
        check_values(values := sum([part.size for part in arrays_of(call.inputs)]), self._max_body)
        share = Share(self.memory)  # for the parsed inputs, and the body that goes upstream
        share.take(VALUE_BYTES * values + ROW_BYTES * rows + len(call.request.body), overdraw=True)
        try:
            answer = await self.replica.answer(
                call.backend.name, caller, call.inputs, fetch, call.repeat_key
            )
        finally:
            share.release()
        call.answered()
        return answer

    def close(self) -> None:
        for upstream in self.upstreams.values():
            upstream.close()


def _characters(inputs: Inputs) -> int:
    cells = (cell for part in arrays_of(inputs) if part.dtype.kind == "O" for cell in part.flat)
    return sum(len(cell) for cell in cells if isinstance(cell, str))


def answer_headers(answer: Answer) -> Headers:
    return (REQUEST_ID, answer.request_id), (NOISE, _noise_step(answer))


def _noise_step(answer: Answer) -> str:
    """The exact figure would tell a caller how much its coalition, or a pool, has spent."""
    if not answer.outputs:
        return "0"
    decade, step = divmod(round(len(NOISE_STEPS) * math.log10(answer.noise)), len(NOISE_STEPS))
    return f"{NOISE_STEPS[step] * 10.0**decade:g}"
