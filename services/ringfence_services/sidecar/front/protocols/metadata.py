"""Health and metadata routes. They are free, need no account, and are rebuilt like any other."""

from dataclasses import replace
from importlib.metadata import version
from typing import Any

import msgspec

from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import Backend, Reply, Request, check_status
from ringfence_services.sidecar.front.errors import UpstreamError

BINARY = "binary_tensor_data"
SERVER = {
    "name": "ringfence",
    "version": version("ringfence"),
    "extensions": [BINARY, "classification"],
}


class Tensor(msgspec.Struct):
    name: str
    datatype: str = "FP32"
    shape: list[int] = msgspec.field(default_factory=lambda: [-1, -1])


class Model(msgspec.Struct):
    name: str = ""
    versions: list[str] | None = None
    platform: str = ""
    inputs: list[Tensor] | None = None
    outputs: list[Tensor] | None = None


class _Port(msgspec.Struct, omit_defaults=True):
    name: str
    data_type: str
    dims: list[int]
    format: str = ""


class _Config(msgspec.Struct):
    """The part of Triton's model configuration that its clients shape requests by."""

    name: str = ""
    max_batch_size: int = 0
    input: list[_Port] = []
    output: list[_Port] = []


class _Server(msgspec.Struct):
    extensions: list[str] = []


class _Version(msgspec.Struct):
    version: str
    state: str


class _Status(msgspec.Struct):
    model_version_status: list[_Version] = []


async def is_ready(request: Request) -> bool:
    """An upstream that answers, but has no such route, is taken to be ready."""
    try:
        response = await request.backend.upstream.request(
            "GET", request.path, request.forwarded, b""
        )
        await response.read()
    except UpstreamError:
        return False
    return response.status in ((200,) if request.version else (200, 404, 405, 501))


async def describe(request: Request) -> Model:
    backend = request.backend
    model = await _ask(request, Model)
    sent = {each.name: each for each in model.outputs or []}
    names = backend.declared or backend.forms.get("asked") or sent
    outputs = [
        Tensor(name) if backend.certified else sent.get(name, Tensor(name)) for name in names
    ]
    return Model(backend.name, model.versions or [], model.platform, model.inputs or [], outputs)


async def extensions(request: Request) -> list[str]:
    return (await _ask(replace(request, path="/v2", version=""), _Server)).extensions


async def live(requests: list[Request]) -> Reply:
    return _reply({"live": True, "status": "alive"})


async def ready(requests: list[Request]) -> Reply:
    answers = [await is_ready(request) for request in requests]
    return _reply({"ready": all(answers)}, all(answers))


async def server(requests: list[Request]) -> Reply:
    return _reply(SERVER)


async def model(requests: list[Request]) -> Reply:
    return _reply(await describe(requests[0]))


async def config(requests: list[Request]) -> Reply:
    backend, sent = requests[0].backend, await _ask(requests[0], _Config)
    outputs = [
        each for each in sent.output if each.name in backend.declared or not backend.declared
    ]
    return _reply(_Config(backend.name, sent.max_batch_size, sent.input, outputs))


async def listing(requests: list[Request]) -> Reply:
    """KServe and OpenAI share this route, so it answers in both forms."""
    backends = [request.backend for request in requests]
    names, cards = [each.name for each in backends], list(map(_card, backends))
    return _reply({"models": names, "object": "list", "data": cards})


async def status(requests: list[Request]) -> Reply:
    """Shared by KServe, TensorFlow Serving and OpenAI."""
    request = requests[0]
    if not await is_ready(request):
        return _reply({"name": request.backend.name, "ready": False}, healthy=False)
    versions = msgspec.structs.asdict(await _ask(request, _Status))
    return _reply({"name": request.backend.name, "ready": True} | _card(request.backend) | versions)


def _card(backend: Backend) -> dict[str, Any]:
    return {"id": backend.name, "object": "model", "created": 0, "owned_by": ""}


def _reply(value: object, healthy: bool = True) -> Reply:
    return Reply(jsondata.encode(value), status=200 if healthy else 503)


async def _ask[Described: msgspec.Struct](request: Request, kind: type[Described]) -> Described:
    """What the upstream says, or nothing if it has no such route."""
    response = await request.backend.upstream.request("GET", request.path, request.forwarded, b"")
    body = await response.read()
    if response.status in (401, 403) or request.version:
        check_status(response)
    try:
        return jsondata.decode(body if response.status == 200 else b"", msgspec.json.Decoder(kind))
    except InputError:
        return kind()
