"""The allow-list of routes. The route alone says which protocol a request speaks."""

import re
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import unquote

from ringfence_services.sidecar.front.backend import Call, Reply, Request
from ringfence_services.sidecar.front.errors import Rejection
from ringfence_services.sidecar.front.protocols import metadata
from ringfence_services.sidecar.front.protocols.classification import ClassificationCall
from ringfence_services.sidecar.front.protocols.embeddings import EmbeddingsCall
from ringfence_services.sidecar.front.protocols.generation import ChatCall, CompletionCall
from ringfence_services.sidecar.front.protocols.predictions import MLflowCall, V1Call
from ringfence_services.sidecar.front.protocols.v2 import V2Call

ErrorForm = Callable[[Rejection], Any]
Inform = Callable[[list[Request]], Awaitable[Reply]]


def _plain_error(rejection: Rejection) -> Any:
    return {"error": rejection.message}


def _mlflow_error(rejection: Rejection) -> Any:
    codes = {
        404: "ENDPOINT_NOT_FOUND",
        429: "REQUEST_LIMIT_EXCEEDED",
        503: "TEMPORARILY_UNAVAILABLE",
    }
    usual = "BAD_REQUEST" if rejection.status < 500 else "INTERNAL_ERROR"
    return {"error_code": codes.get(rejection.status, usual), "message": rejection.message}


def _hugging_face_error(rejection: Rejection) -> Any:
    usual = "Validation" if rejection.status < 500 else "Backend"
    kind = "Overloaded" if rejection.status == 429 else usual
    return {"error": rejection.message, "error_type": kind}


def _openai_error(rejection: Rejection) -> Any:
    usual = "invalid_request_error" if rejection.status < 500 else "server_error"
    kind = "insufficient_quota" if rejection.status == 429 else usual
    return {"error": {"message": rejection.message, "type": kind, "param": None, "code": kind}}


class Route(NamedTuple):
    call: Callable[[Request], Call] | None = None  # for POST
    inform: Inform | None = None  # for GET
    error: ErrorForm = _plain_error
    model_in_body: bool = False
    model: str = ""
    version: str = ""
    path: str = ""  # for the upstream


_MODEL = r"(?P<model>[\w.%~@+/-]+?)"
_VERSION = r"(?:/(?:versions|labels)/(?P<version>\w[\w.-]{0,63}))?"
# Where a protocol has no place for a model's name, a client puts it in its base address.
_BASE = rf"(?P<base>/models/{_MODEL})?"

_ROUTES = {
    rf"POST /v2/models/{_MODEL}{_VERSION}/infer": Route(V2Call),
    rf"POST /v1/models/{_MODEL}{_VERSION}:predict": Route(V1Call),
    rf"POST {_BASE}/invocations": Route(MLflowCall, error=_mlflow_error),
    rf"POST {_BASE}/(?:predict)?": Route(ClassificationCall, error=_hugging_face_error),
    rf"POST /models/{_MODEL}": Route(ClassificationCall, error=_hugging_face_error),
    r"POST (?:/v1)?/embeddings": Route(EmbeddingsCall, None, _openai_error, True),
    r"POST (?:/v1)?/completions": Route(CompletionCall, None, _openai_error, True),
    r"POST (?:/v1)?/chat/completions": Route(ChatCall, None, _openai_error, True),
    r"GET /(?:v2/health/live)?": Route(inform=metadata.live),
    rf"GET (?:/v2/health/ready|{_BASE}/(?:health|ping))": Route(inform=metadata.ready),
    r"GET /v2/?": Route(inform=metadata.server),
    rf"GET /v2/models/{_MODEL}{_VERSION}/ready": Route(inform=metadata.ready),
    rf"GET /v2/models/{_MODEL}{_VERSION}/config": Route(inform=metadata.config),
    rf"GET /v2/models/{_MODEL}{_VERSION}": Route(inform=metadata.model),
    r"GET (?:/v1)?/models": Route(inform=metadata.listing),
    rf"GET /v1/models/{_MODEL}{_VERSION}": Route(inform=metadata.status),
}
_PATTERNS = [(re.compile(pattern, re.ASCII), route) for pattern, route in _ROUTES.items()]

MAX_PATH = 512


@lru_cache(maxsize=1024)
def find_route(method: str, target: str) -> Route:
    """A route with neither `call` nor `inform` is not served. A query string is dropped."""
    path = target.partition("?")[0]
    line = f"{'GET' if method == 'HEAD' else method} {path}"
    for pattern, route in _PATTERNS if len(path) <= MAX_PATH else ():
        if match := pattern.fullmatch(line):
            named = match.groupdict("")
            return route._replace(
                model=unquote(named.get("model", "")),
                version=named.get("version", ""),
                path=path.removeprefix(named.get("base", "")),
            )
    return Route(path=path)
