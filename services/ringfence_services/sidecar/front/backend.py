"""One served model as the adapters see it, and what every adapter must provide."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash
from multidict import MultiMapping

from ringfence.privacy.mechanism import UpstreamFault
from ringfence.queries import Inputs
from ringfence_services.sidecar.front.errors import Rejection, UpstreamError
from ringfence_services.sidecar.front.limits import inflate
from ringfence_services.sidecar.front.upstream import (
    MAX_RESPONSE,
    Buffer,
    Headers,
    Response,
    Upstream,
)
from ringfence_services.sidecar.replica import ServedModel

Outputs = dict[str, np.ndarray]

JSON = (("Content-Type", "application/json"),)
MAX_REMEMBERED = 16_384
_SEED = secrets.randbits(64)

# What a status of the upstream becomes. Its body may hold anything, so it is never read.
_REFUSED = {
    400: (400, "refused the request; check the inputs' names, types and shapes"),
    401: (401, "refused the credentials"),
    403: (403, "refused the credentials"),
    404: (404, "has no such model, version or route"),
    413: (413, "found the request too large"),
    422: (400, "refused the request; check the inputs' names, types and shapes"),
    429: (503, "is busy"),
    503: (503, "is not ready"),
}


class Reply(NamedTuple):
    body: bytes | AsyncGenerator[bytes]
    headers: Headers = JSON
    status: int = 200


class Backend:
    def __init__(self, name: str, served: ServedModel, upstream: Upstream, shadow: bool) -> None:
        self.name, self.upstream, self.shadow = name, upstream, shadow
        space = served.space  # None while shadow mode collects a reference
        self.width, self.columns = (space.inputs, space.columns) if space else (0, ())
        self.takes_text = space is None or space.kind == "text"
        self.declared = served.outputs
        certified = served.certified
        self.certified = certified is not None
        # A private head publishes its outputs from features, whatever the upstream calls them.
        is_head = certified is not None and certified.protection == "head"
        self.upstream_outputs = () if is_head else tuple(self.declared)
        self.reads_binary: bool | None = None
        self.forms: dict[Any, Any] = {}
        self.instructions: dict[int, None] = {}  # hashes of system prompts that were answered

    def remember(self, key: Any, form: Any) -> None:
        """Keep how the upstream lays out a response, for repeats, which never reach it.

        A certified answer must look the same whether or not the upstream failed, so it learns none.
        """
        if not self.certified:
            keep(self.forms, key, form)

    def pin(self, path: str, names: Collection[str]) -> tuple[str, ...]:
        """Hold a route to the classes that it first named, in that order.

        Which classes a response names, and in what order, would otherwise tell the raw ranking.
        """
        pinned: tuple[str, ...] = self.forms.get((path, "classes"), tuple(names))
        if len(names) != len(pinned) or set(names) != set(pinned):
            raise UpstreamFault("the upstream must give a score for every class, every time")
        self.remember((path, "classes"), pinned)
        return pinned

    def in_order(self, outputs: Collection[str]) -> list[str]:
        """As they were declared, whichever order the mechanism released them in."""
        return [name for name in dict.fromkeys([*self.declared, *outputs]) if name in outputs]

    def name_unnamed(self, usual: str) -> str:
        """The output that a protocol without names returns. `passthrough` is never a guess."""
        if len(self.declared) == 1:
            ((name, spec),) = self.declared.items()
            if spec.kind != "passthrough":
                return name
        return usual

    async def send(self, method: str, path: str, headers: Headers, *body: Buffer) -> Response:
        """A 200 response, or else `UpstreamError`."""
        response = await self.upstream.request(method, path, headers, *body)
        check_status(response)
        return response


def keep(recent: dict[Any, Any], key: Any, value: Any) -> None:
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > MAX_REMEMBERED:
        del recent[next(iter(recent))]


def check_status(response: Response) -> None:
    if response.status != 200:
        response.close()
        status, words = _REFUSED.get(response.status, (502, "failed"))
        raise UpstreamError(f"the upstream {words} (its status was {response.status})", status)


@dataclass(slots=True)
class Request:
    backend: Backend
    path: str  # for the upstream, rebuilt from the route
    version: str
    headers: MultiMapping[str]
    body: bytes
    forwarded: Headers  # those of `headers` that the upstream may see


class Call(ABC):
    """A request that has been understood. Its constructor raises `InputError` for any other.

    The upstream gets `payload`, which is written from what was read and never copied whole.
    """

    inputs: Inputs
    payload: bytes
    payload_tail: Sequence[Buffer] = ()  # sent after it, and too large to be copied into it
    payload_headers: Headers = JSON
    streams = False

    def __init__(self, request: Request) -> None:
        self.request, self.backend = request, request.backend

    @property
    def repeat_key(self) -> bytes | None:
        """A forged collision would only get an account its own earlier answer again."""
        digest = xxhash.xxh3_128(self.request.path.encode(), _SEED)
        for part in self.essence():
            digest.update(part)
        return digest.digest()

    def essence(self) -> Iterable[Buffer]:
        """All that the upstream's answer depends on, besides the path."""
        return (self.payload,)

    async def fetch(self) -> Outputs:
        response = await self.send()
        return self.outputs(response, await response.read())

    async def send(self) -> Response:
        headers = (*self.payload_headers, *self.request.forwarded)
        body = self.payload, *self.payload_tail
        return await self.backend.send("POST", self.request.path, headers, *body)

    def outputs(self, response: Response, body: bytes) -> Outputs:
        try:
            if encoding := response.header(b"content-encoding"):
                body = inflate(body, encoding, MAX_RESPONSE)
            return self.read(response, body)
        except ValueError, TypeError, LookupError, OverflowError, Rejection:
            # The cause may quote a raw output.
            raise UpstreamFault("the upstream's response does not follow its protocol") from None

    def answered(self) -> None:  # noqa: B027
        """The request has been charged and answered."""

    def close(self) -> None:  # noqa: B027
        """Let go of an upstream response that was never written."""

    @abstractmethod
    def read(self, response: Response, body: bytes) -> Outputs:
        """The raw outputs by name, each with one row for each input."""

    @abstractmethod
    def write(self, outputs: Mapping[str, np.ndarray]) -> Reply:
        """The response, from released outputs."""
