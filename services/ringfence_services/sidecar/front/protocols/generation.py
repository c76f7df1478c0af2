"""OpenAI-compatible completions and chat. Prompts are budgeted; text gets no noise."""

import os
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET, Meta, UnsetType

from ringfence.privacy.mechanism import UpstreamFault
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import Call, Outputs, Reply, Request, keep
from ringfence_services.sidecar.front.jsondata import Strict
from ringfence_services.sidecar.front.protocols.embeddings import Texts, as_rows
from ringfence_services.sidecar.front.settings import MEBIBYTE
from ringfence_services.sidecar.front.upstream import Response

MAX_EVENT = MEBIBYTE
EVENT_STREAM = (
    ("Content-Type", "text/event-stream"),
    ("Cache-Control", "no-cache"),
    ("X-Accel-Buffering", "no"),
)


class _Generate(Strict, kw_only=True):
    model: str | None = None
    stream: bool | None = None
    stream_options: dict[Literal["include_usage"], bool | None] | None = None
    n: Annotated[int, Meta(ge=1, le=128)] | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repetition_penalty: float | None = None
    seed: int | None = None
    stop: str | list[str] | None = None
    user: str | None = None
    # These reveal scores. Clients often send them switched off, which is fine.
    logprobs: bool | int | None = None
    top_logprobs: int | None = None
    prompt_logprobs: int | None = None
    echo: bool | None = None
    best_of: int | None = None
    logit_bias: dict[str, float] | None = None
    allowed_token_ids: list[int] | None = None


_REVEALING: dict[str, object] = {  # each with the value that switches it off, besides null
    "logprobs": False,
    "top_logprobs": 0,
    "prompt_logprobs": None,
    "echo": False,
    "best_of": 1,
    "logit_bias": {},
    "allowed_token_ids": None,
}


class _Complete(_Generate):
    prompt: Texts
    suffix: str | None = None


class _Part(Strict):
    type: Literal["text"]  # pictures and sound cannot be monitored
    text: str


class _Message(Strict):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | UnsetType | None = UNSET
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    annotations: tuple[()] | None = None  # empty when a client sends an answer back
    audio: None = None
    function_call: None = None


class _Chat(_Generate):
    messages: Annotated[list[_Message], Meta(min_length=1)]
    max_completion_tokens: int | None = None
    reasoning_effort: Annotated[str, Meta(max_length=16)] | None = None
    response_format: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None
    tool_choice: str | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None


Maybe = str | UnsetType | None


class _Function(msgspec.Struct):
    name: Maybe = UNSET
    arguments: Maybe = UNSET


class _ToolCall(msgspec.Struct):
    index: int | UnsetType = UNSET
    id: Maybe = UNSET
    type: Literal["function"] | UnsetType | None = UNSET
    function: _Function | UnsetType | None = UNSET


class _Said(msgspec.Struct):
    role: Literal["assistant"] | UnsetType | None = UNSET
    content: Maybe = UNSET
    reasoning: Maybe = UNSET
    reasoning_content: Maybe = UNSET
    refusal: Maybe = UNSET
    tool_calls: list[_ToolCall] | UnsetType | None = UNSET


class _Choice(msgspec.Struct):
    index: int = 0
    text: Maybe = UNSET
    message: _Said | UnsetType = UNSET
    delta: _Said | UnsetType = UNSET
    finish_reason: Annotated[str, Meta(pattern="^[a-z_]{0,32}$")] | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0


class _Completion(msgspec.Struct):
    """The fields that pass. Decoding drops all others."""

    choices: list[_Choice]
    usage: _Usage | None = None


_COMPLETE, _CHAT = msgspec.json.Decoder(_Complete), msgspec.json.Decoder(_Chat)
_COMPLETION = msgspec.json.Decoder(_Completion)
_BROKEN = b'{"error":{"message":"the upstream failed in mid-stream","type":"server_error"}}'


class _GenerationCall(Call):
    repeat_key = None  # asking again is how one gets another sample
    _open: Response | None = None

    def take(self, asked: _Generate, prompts: np.ndarray, prefix: str, kind: str) -> None:
        backend = self.backend
        scored = any(spec.kind != "passthrough" for spec in backend.declared.values())
        if scored or backend.certified or not backend.takes_text:
            raise InputError(
                "text is generated only by a model with a text reference and no protected outputs"
            )
        for option, off in _REVEALING.items():
            value = getattr(asked, option)
            if value is not None and (value != off or type(value) is not type(off)):
                raise InputError(f"{option} would reveal the model's scores, and is refused")
            setattr(asked, option, None)
        asked.model = backend.name
        self.inputs = prompts.repeat(asked.n or 1)
        self.payload, self.streams = jsondata.encode(asked), bool(asked.stream)
        self._head = {
            "id": f"{prefix}-{os.urandom(12).hex()}",
            "object": kind,
            "created": int(time.time()),
            "model": backend.name,
        }

    async def fetch(self) -> Outputs:
        if not self.streams:
            return await super().fetch()
        self._open = await self.send()
        if "event-stream" not in self._open.header(b"content-type"):
            raise UpstreamFault("the upstream did not stream its answer")
        return {}

    def read(self, response: Response, body: bytes) -> Outputs:
        self._whole = self._rebuilt(body)
        return {}

    def write(self, outputs: Mapping[str, np.ndarray]) -> Reply:
        return Reply(self._events(self._open), EVENT_STREAM) if self._open else Reply(self._whole)

    def close(self) -> None:
        if self._open:
            self._open.close()

    def _rebuilt(self, body: bytes) -> bytes:
        completion = jsondata.decode(body, _COMPLETION)
        return jsondata.encode(self._head | msgspec.structs.asdict(completion))

    async def _events(self, response: Response) -> AsyncGenerator[bytes]:
        try:
            async for data in _event_data(response.chunks()):
                yield b"data: %s\n\n" % (data if data == b"[DONE]" else self._rebuilt(data))
        except UpstreamFault, InputError:
            yield b"data: %s\n\n" % _BROKEN
        finally:
            response.close()


class CompletionCall(_GenerationCall):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        asked = jsondata.decode(request.body, _COMPLETE)
        prompts = as_rows(asked.prompt)
        if asked.suffix and len(prompts) > 1:
            raise InputError("a suffix needs a single prompt")
        prompts = prompts + f"\n{asked.suffix}" if asked.suffix else prompts
        self.take(asked, prompts, "cmpl", "text_completion")


class ChatCall(_GenerationCall):
    """A conversation is one query, newest turn first.

    Standing instructions are read until they have been answered once. After that they are left
    out, or all the users of one application would look like copies of one another.
    """

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        asked = jsondata.decode(request.body, _CHAT)
        turns: list[str] = []
        standing: list[str] = []
        for message in reversed(asked.messages):
            is_standing = message.role in ("system", "developer")
            (standing if is_standing else turns).append(_text(message))
        standing += _as_text(asked.tools, asked.tool_choice, asked.response_format)
        self._standing = hash(tuple(standing))
        if not any(turns) or self._standing not in self.backend.instructions:
            turns += standing
        kind = "chat.completion.chunk" if asked.stream else "chat.completion"
        self.take(asked, as_rows("\n".join(turns)), "chatcmpl", kind)

    def answered(self) -> None:
        keep(self.backend.instructions, self._standing, None)


def _text(message: _Message) -> str:
    content = message.content or []
    said = [content] if isinstance(content, str) else [part.text for part in content]
    others = message.name, message.tool_calls, message.reasoning_content, message.refusal
    return "\n".join(said + _as_text(*others))


def _as_text(*values: object) -> list[str]:
    return [jsondata.encode(value).decode() for value in values if value]


async def _event_data(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    rest = b""
    async for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        if len(rest) > MAX_EVENT:
            raise UpstreamFault("an event is too long")
        for line in lines:
            if line.startswith(b"data:"):
                yield line[5:].strip()
