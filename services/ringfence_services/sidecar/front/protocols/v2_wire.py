"""V2's HTTP bodies: a JSON head, which binary tensors may follow."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, cast

import msgspec
import numpy as np
from msgspec import Meta, Raw

from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import JSON
from ringfence_services.sidecar.front.jsondata import Strict
from ringfence_services.sidecar.front.protocols import tensors
from ringfence_services.sidecar.front.upstream import Buffer, Headers

HEAD_LENGTH = "Inference-Header-Content-Length"

# MLServer's other codecs would hand the model something else than the Monitor saw.
Codec = Literal["np", "pd", "str"] | None
Name = Annotated[str, Meta(max_length=256)]
Size = Annotated[int, Meta(ge=0)]


class TensorParameters(Strict):
    content_type: Codec = None
    headers: None = None  # MLServer's client writes it
    binary_data_size: Size | None = None


class Input(Strict):
    name: Name
    shape: Sequence[int]
    datatype: Name
    parameters: TensorParameters | None = None
    data: Raw = Raw()


class OutputParameters(TensorParameters):
    binary_data: bool | None = None
    classification: Size = 0


class Wanted(Strict):
    name: Name
    parameters: OutputParameters | None = None


class Parameters(TensorParameters):
    binary_data_output: bool = False
    priority: Size = 0  # Triton's hints for its queue are read and dropped
    timeout: Size = 0


class Infer(Strict):
    inputs: Annotated[list[Input], Meta(min_length=1, max_length=jsondata.MAX_COLUMNS)]
    outputs: Annotated[list[Wanted], Meta(max_length=256)] | None = None
    parameters: Parameters | None = None
    id: Name | None = None
    model_name: Name | None = None  # KServe's client repeats the route's


class _SentParameters(msgspec.Struct):
    content_type: str | None = None
    binary_data_size: Size | None = None


class _Sent(msgspec.Struct):
    name: Name
    shape: list[int]
    datatype: str
    parameters: _SentParameters | None = None
    data: Raw = Raw()


class _Result(msgspec.Struct):
    outputs: list[_Sent]


_INFER, _RESULT = msgspec.json.Decoder(Infer), msgspec.json.Decoder(_Result)


def read_request(body: bytes, head_length: str) -> tuple[Infer, list[np.ndarray]]:
    head, tail = _split(body, head_length)
    infer = _decode(head, _INFER)
    return infer, [array for _, array in _arrays(infer.inputs, tail)]


def read_response(
    body: bytes, head_length: str, only: Sequence[str]
) -> Iterator[tuple[Input | _Sent, np.ndarray]]:
    """The outputs named in `only`, or all if it is empty."""
    head, tail = _split(body, head_length)
    return _arrays(_decode(head, _RESULT).outputs, tail, only)


def entry_of(
    name: str, datatype: str, array: np.ndarray, codec: Codec, tail: list[Buffer] | None
) -> Input:
    """A tensor for a head. Its values go to `tail` if there is one, and else into the head."""
    if tail is None:
        parameters = TensorParameters(codec) if codec else None
        return Input(name, array.shape, datatype, parameters, jsondata.dumps(array.ravel()))
    tail.append(tensors.to_bytes(array, datatype))
    return Input(name, array.shape, datatype, TensorParameters(codec, None, len(tail[-1])))


def codec_of(holder: Infer | Input | _Sent) -> Codec:
    codec = holder.parameters.content_type if holder.parameters else None
    return cast(Codec, codec) if codec in ("np", "pd", "str") else None


def _decode[Message: (Infer, _Result)](
    head: bytes, decoder: msgspec.json.Decoder[Message]
) -> Message:
    envelope, numbers = jsondata.cut_numbers(head, b'"data"')
    message = jsondata.decode(envelope, decoder, raw=True)
    if numbers is not None:
        for tensor in message.inputs if isinstance(message, Infer) else message.outputs:
            if tensor.data == jsondata.CUT:
                tensor.data = numbers
    return message


def _split(body: bytes, head_length: str) -> tuple[bytes, memoryview]:
    if not head_length:
        return body, memoryview(b"")
    if not (head_length.isdecimal() and len(head_length) < 12 and int(head_length) <= len(body)):
        raise InputError(f"{HEAD_LENGTH} is not a length within the body")
    return body[: int(head_length)], memoryview(body)[int(head_length) :]


def framing(head: bytes, tail: Sequence[Buffer]) -> Headers:
    if not tail:
        return JSON
    return ("Content-Type", "application/octet-stream"), (HEAD_LENGTH, str(len(head)))


def join(head: bytes, tail: Sequence[Buffer]) -> tuple[bytes, Headers]:
    return b"".join([head, *tail]), framing(head, tail)


def _arrays(
    entries: Sequence[Input | _Sent], tail: memoryview, only: Sequence[str] = ()
) -> Iterator[tuple[Input | _Sent, np.ndarray]]:
    for entry in entries:
        size = entry.parameters.binary_data_size if entry.parameters else None
        data, tail = tail[: size or 0], tail[size or 0 :]
        if only and entry.name not in only:
            continue
        try:
            if (size is None) != bool(entry.data):
                raise InputError("it needs either data or binary_data_size")
            if size is None:
                yield entry, tensors.from_json(entry.data, entry.datatype, entry.shape)
            elif size > len(data):
                raise InputError("its binary_data_size goes past the end of the body")
            else:
                yield entry, tensors.from_bytes(data, entry.datatype, entry.shape)
        except InputError as error:
            raise InputError(f"input {entry.name}: {error}") from None
    if tail:
        raise InputError(f"the last {len(tail)} bytes of the body belong to no input")
