"""Open Inference Protocol V2 over HTTP: JSON, and Triton's binary tensors."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Raw

from ringfence.privacy.mechanism import UpstreamFault
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import JSON, Call, Outputs, Reply, Request
from ringfence_services.sidecar.front.errors import UpstreamError
from ringfence_services.sidecar.front.jsondata import Strict
from ringfence_services.sidecar.front.protocols import tensors
from ringfence_services.sidecar.front.upstream import Headers, Response

HEAD_LENGTH = "Inference-Header-Content-Length"
MAX_TENSORS = 16_384
MIN_BINARY_VALUES = 256  # below this, JSON for the upstream costs nothing worth asking about

Name = Annotated[str, Meta(max_length=256)]
Size = Annotated[int, Meta(ge=0)]


class TensorParameters(Strict):
    # MLServer's other codecs would hand the model something else than the Monitor saw.
    content_type: Literal["np", "pd", "str"] | None = None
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
    inputs: Annotated[list[Input], Meta(min_length=1, max_length=MAX_TENSORS)]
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


class _Server(msgspec.Struct):
    extensions: list[str] = []


class Output(NamedTuple):
    name: str
    datatype: str
    array: np.ndarray
    content_type: str | None
    binary: bool


_INFER, _RESULT = msgspec.json.Decoder(Infer), msgspec.json.Decoder(_Result)
_SERVER = msgspec.json.Decoder(_Server)
_PROBABILITIES = ("predict_proba",)
_NO_PARAMETERS, _NO_OUTPUT_PARAMETERS = Parameters(), OutputParameters()


class V2Call(Call):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        head, tail = _split(request.body, request.headers.get(HEAD_LENGTH, ""))
        self.infer = jsondata.decode(head, _INFER)
        self._arrays = [array for _, array in _arrays(self.infer.inputs, tail)]
        self._kept = self.backend.upstream_outputs
        self._wanted = self.infer.outputs or []
        if self.backend.declared and not self.backend.shadow:
            self._check_wanted(self.backend.declared)
        names = [each.name for each in self.infer.inputs]
        if len(set(names)) < len(names):
            raise InputError("two inputs have the same name")
        first = self._arrays[0]
        width = self.backend.served.profile.space.inputs
        # A model without batching takes one vector or image with no axis for rows.
        self._unbatched = (
            len(names) == 1 and first.ndim in (1, 3) and 1 < len(first) <= first.size == width
        )
        if len(names) > 1:
            self.inputs = dict(zip(names, self._arrays, strict=True))
        else:
            self.inputs = first[None] if self._unbatched else first

    def essence(self) -> Iterator[bytes | memoryview]:
        for tensor, array in zip(self.infer.inputs, self._arrays, strict=True):
            codecs = _content_type(self.infer), _content_type(tensor)
            yield jsondata.encode((tensor.name, tensor.shape, tensor.datatype, codecs))
            yield jsondata.encode(array.tolist()) if array.dtype.kind == "O" else array.data

    async def fetch(self) -> Outputs:
        backend = self.backend
        asked = backend.upstream_outputs or backend.forms.get("asked")
        raw = await self._ask(asked or ())
        if backend.declared:
            return raw
        # MLServer's scikit-learn runtime gives labels unless it is asked for probabilities.
        if asked is None and list(raw) == ["predict"] and raw["predict"][0].size == 1:
            try:
                raw = await self._ask(_PROBABILITIES)
                backend.remember("asked", _PROBABILITIES)
            except UpstreamError as error:
                if error.status != 400:
                    raise
                backend.remember("asked", ())
        if not backend.certified:
            self._check_wanted(raw)
        return raw

    async def fetch_as_asked(self) -> Outputs:
        """For shadow mode over gRPC: the outputs that the client would get without Ringfence."""
        self._kept = ()
        return await self._ask([wanted.name for wanted in self._wanted])

    def read(self, response: Response, body: bytes) -> Outputs:
        head, tail = _split(body, response.header(b"inference-header-content-length"))
        sent = jsondata.decode(head, _RESULT).outputs
        outputs = {}
        for tensor, array in _arrays(sent, tail, self._kept):
            form = tensor.datatype, _content_type(tensor), array.shape
            self.backend.remember((self.request.path, tensor.name, self._unbatched), form)
            outputs[tensor.name] = self._by_row(array)
        if not outputs:
            raise UpstreamFault("the upstream returned none of the outputs that it was asked for")
        return outputs

    def selected(self, outputs: Mapping[str, np.ndarray]) -> Iterator[Output]:
        """The released outputs that the client asked for, in its order."""
        self._check_wanted(outputs)
        all_binary = (self.infer.parameters or _NO_PARAMETERS).binary_data_output
        usual = map(Wanted, self.backend.in_order(outputs))
        for wanted in self._wanted or usual:
            array, options = outputs[wanted.name], wanted.parameters or _NO_OUTPUT_PARAMETERS
            form = self.backend.forms.get((self.request.path, wanted.name, self._unbatched))
            datatype, content_type, shape = form or (tensors.datatype_of(array), None, None)
            if options.classification and array.dtype.kind == "f":
                array, shape = _ranked(array, options.classification), None
                datatype, content_type = "BYTES", None
            elif array.dtype.kind == "f" and not datatype.startswith("FP"):
                datatype = "FP32"
            if self._unbatched:
                array = array.reshape(shape) if shape and np.prod(shape) == array.size else array[0]
            binary = all_binary if options.binary_data is None else options.binary_data
            codec = content_type if content_type in ("np", "str") else None
            yield Output(wanted.name, datatype, array, codec, binary)

    def write(self, outputs: Mapping[str, np.ndarray]) -> Reply:
        entries, tail = [], []
        for name, datatype, array, content_type, binary in self.selected(outputs):
            entry = Input(name, array.shape, datatype)
            if binary:
                tail.append(tensors.to_bytes(array, datatype))
                entry.parameters = TensorParameters(content_type, binary_data_size=len(tail[-1]))
            else:
                entry.data = jsondata.dumps(array.ravel())
                entry.parameters = TensorParameters(content_type) if content_type else None
            entries.append(entry)
        result: dict[str, object] = {"model_name": self.backend.name}
        if self.request.version:
            result["model_version"] = self.request.version
        if self.infer.id:
            result["id"] = self.infer.id
        result["outputs"] = entries
        return Reply(*join(jsondata.encode(result), tail))

    async def _ask(self, names: Sequence[str]) -> Outputs:
        binary = self._is_large_and_binary() and await self._upstream_reads_binary()
        inputs, tail = [], []
        for tensor, array in zip(self.infer.inputs, self._arrays, strict=True):
            codec = tensor.parameters and tensor.parameters.content_type
            entry = Input(tensor.name, tensor.shape, tensor.datatype)
            if binary and not tensor.data:
                tail.append(tensors.to_bytes(array, tensor.datatype))
                entry.parameters = TensorParameters(codec, binary_data_size=len(tail[-1]))
            else:
                entry.parameters = TensorParameters(codec) if codec else None
                entry.data = (
                    jsondata.as_written(tensor.data, self.request.body)
                    if tensor.data
                    else jsondata.dumps(array.ravel())
                )
            inputs.append(entry)
        codec = self.infer.parameters and self.infer.parameters.content_type
        infer = Infer(inputs, [*map(Wanted, names)] or None, Parameters(codec) if codec else None)
        self.payload, self.payload_headers = join(jsondata.encode(infer), tail)
        return await super().fetch()

    def _is_large_and_binary(self) -> bool:
        """Triton takes FP16 only as bytes, however little there is."""
        return any(
            not tensor.data and (array.size >= MIN_BINARY_VALUES or tensor.datatype == "FP16")
            for tensor, array in zip(self.infer.inputs, self._arrays, strict=True)
        )

    async def _upstream_reads_binary(self) -> bool:
        backend = self.backend
        if backend.reads_binary is None:
            response = await backend.upstream.request("GET", "/v2", self.request.forwarded, b"")
            body = await response.read()
            backend.reads_binary = False
            with suppress(InputError):
                extensions = jsondata.decode(body, _SERVER).extensions
                backend.reads_binary = "binary_tensor_data" in extensions
        return backend.reads_binary

    def _by_row(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(1, -1) if self._unbatched and len(array) > 1 else array

    def _check_wanted(self, served: Mapping[str, object]) -> None:
        for wanted in self._wanted:
            if wanted.name not in served:
                raise InputError(
                    f"output {wanted.name} is not served, only {', '.join(served)}; "
                    f"to serve it, declare each output as in --output {wanted.name}=KIND"
                )


def _content_type(holder: Infer | Input | _Sent) -> str:
    return (holder.parameters and holder.parameters.content_type) or ""


def _split(body: bytes, head_length: str) -> tuple[bytes, memoryview]:
    if not head_length:
        return body, memoryview(b"")
    if not (head_length.isdecimal() and len(head_length) < 12 and int(head_length) <= len(body)):
        raise InputError(f"{HEAD_LENGTH} is not a length within the body")
    return body[: int(head_length)], memoryview(body)[int(head_length) :]


def join(head: bytes, tail: list[bytes]) -> tuple[bytes, Headers]:
    if not tail:
        return head, JSON
    headers = ("Content-Type", "application/octet-stream"), (HEAD_LENGTH, str(len(head)))
    return b"".join([head, *tail]), headers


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


def _ranked(scores: np.ndarray, count: int) -> np.ndarray:
    """Triton's classification extension: `score:index` for the best classes of each row."""
    rows = scores.reshape(len(scores), -1)
    best = np.argsort(-rows, kind="stable")[:, :count]
    cells = [[f"{row[at]:f}:{at}" for at in order] for row, order in zip(rows, best, strict=True)]
    return np.array(cells, object)
