"""Open Inference Protocol V2 over HTTP: JSON, and Triton's binary tensors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ringfence.privacy.mechanism import UpstreamFault
from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.backend import Call, Outputs, Reply, Request
from ringfence_services.sidecar.front.errors import UpstreamError
from ringfence_services.sidecar.front.protocols import metadata, tensors
from ringfence_services.sidecar.front.protocols import v2_wire as wire
from ringfence_services.sidecar.front.upstream import Buffer, Response

MIN_BINARY_VALUES = 256  # below this, JSON for the upstream costs nothing worth asking about

_PROBABILITIES = ("predict_proba",)
_NO_PARAMETERS, _NO_OUTPUT_PARAMETERS = wire.Parameters(), wire.OutputParameters()


class Output(NamedTuple):
    name: str
    datatype: str
    array: np.ndarray
    codec: wire.Codec
    binary: bool


class V2Call(Call):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        backend, head_length = self.backend, request.headers.get(wire.HEAD_LENGTH, "")
        self._infer, arrays = wire.read_request(request.body, head_length)
        self._tensors = list(zip(self._infer.inputs, arrays, strict=True))
        self._wanted, self._kept = self._infer.outputs or [], backend.upstream_outputs
        self._has_binary = bool(head_length)
        if backend.declared and not backend.shadow:
            self._check_wanted(backend.declared)
        first, alone = arrays[0], len(arrays) == 1
        # A model without batching takes one vector or image with no axis for rows.
        self._unbatched = (
            alone and first.ndim in (1, 3) and 1 < len(first) <= first.size == backend.width
        )
        if alone:
            self.inputs = first[None] if self._unbatched else first
        else:
            self.inputs = {tensor.name: array for tensor, array in self._tensors}
            if len(self.inputs) < len(arrays):
                raise InputError("two inputs have the same name")

    def essence(self) -> Iterator[Buffer]:
        for tensor, array in self._tensors:
            codecs = wire.codec_of(self._infer), wire.codec_of(tensor)
            yield jsondata.encode((tensor.name, tensor.shape, tensor.datatype, codecs))
            yield jsondata.encode(array.tolist()) if array.dtype.kind == "O" else array.data

    async def fetch(self) -> Outputs:
        backend = self.backend
        asked = backend.upstream_outputs or backend.forms.get("asked")
        raw = await self._ask(asked or ())
        if backend.certified:
            return raw
        # MLServer's scikit-learn runtime gives labels unless it is asked for probabilities.
        if asked is None and len(raw) == 1 and "predict" in raw and _are_labels(raw["predict"]):
            try:
                raw = await self._ask(_PROBABILITIES)
                backend.remember("asked", _PROBABILITIES)
            except UpstreamError as error:
                if error.status != 400:
                    raise
                backend.remember("asked", ())
        self._check_wanted(raw)
        return raw

    async def fetch_as_asked(self) -> Outputs:
        """For shadow mode over gRPC: the outputs that the client would get without Ringfence."""
        self._kept = ()
        return await self._ask([wanted.name for wanted in self._wanted])

    def read(self, response: Response, body: bytes) -> Outputs:
        head_length = response.header(b"inference-header-content-length")
        outputs = {}
        for tensor, array in wire.read_response(body, head_length, self._kept):
            form = tensor.datatype, wire.codec_of(tensor), array.shape
            self.backend.remember((self.request.path, tensor.name, self._unbatched), form)
            needs_row = self._unbatched and len(array) > 1
            outputs[tensor.name] = array.reshape(1, -1) if needs_row else array
        if not outputs:
            raise UpstreamFault("the upstream returned none of the outputs that it was asked for")
        return outputs

    def selected(self, outputs: Mapping[str, np.ndarray]) -> Iterator[Output]:
        """The released outputs that the client asked for, in its order."""
        self._check_wanted(outputs)
        all_binary = (self._infer.parameters or _NO_PARAMETERS).binary_data_output
        for wanted in self._wanted or map(wire.Wanted, self.backend.in_order(outputs)):
            array, options = outputs[wanted.name], wanted.parameters or _NO_OUTPUT_PARAMETERS
            form = self.backend.forms.get((self.request.path, wanted.name, self._unbatched))
            datatype, codec, shape = form or (tensors.datatype_of(array), None, None)
            if options.classification and array.dtype.kind == "f":
                array = _ranked(array, options.classification)
                datatype, codec, shape = "BYTES", None, None
            elif array.dtype.kind == "f" and not datatype.startswith("FP"):
                datatype = "FP32"
            if self._unbatched:
                array = array.reshape(shape) if shape and np.prod(shape) == array.size else array[0]
            binary = all_binary if options.binary_data is None else options.binary_data
            yield Output(wanted.name, datatype, np.atleast_1d(array), codec, binary)

    def write(self, outputs: Mapping[str, np.ndarray]) -> Reply:
        result: dict[str, object] = {"model_name": self.backend.name}
        if self.request.version:
            result["model_version"] = self.request.version
        if self._infer.id:
            result["id"] = self._infer.id
        tail: list[Buffer] = []
        result["outputs"] = [
            wire.entry_of(name, datatype, array, codec, tail if binary else None)
            for name, datatype, array, codec, binary in self.selected(outputs)
        ]
        return Reply(*wire.join(jsondata.encode(result), tail))

    async def _ask(self, names: Sequence[str]) -> Outputs:
        binary = self._has_binary and await self._sends_binary()
        inputs = []
        tail: list[Buffer] = []
        for tensor, array in self._tensors:
            name, datatype, codec = tensor.name, tensor.datatype, wire.codec_of(tensor)
            if tensor.data:
                data = jsondata.as_written(tensor.data, self.request.body)
                parameters = wire.TensorParameters(codec) if codec else None
                inputs.append(wire.Input(name, tensor.shape, datatype, parameters, data))
            else:
                inputs.append(wire.entry_of(name, datatype, array, codec, tail if binary else None))
        codec, wanted = wire.codec_of(self._infer), list(map(wire.Wanted, names))
        infer = wire.Infer(inputs, wanted or None, wire.Parameters(codec) if codec else None)
        self.payload, self.payload_tail = jsondata.encode(infer), tail
        self.payload_headers = wire.framing(self.payload, tail)
        return await super().fetch()

    async def _sends_binary(self) -> bool:
        # Triton takes FP16 only as bytes, however little there is.
        if not any(a.size >= MIN_BINARY_VALUES or t.datatype == "FP16" for t, a in self._tensors):
            return False
        if self.backend.reads_binary is None:
            self.backend.reads_binary = metadata.BINARY in await metadata.extensions(self.request)
        return self.backend.reads_binary

    def _check_wanted(self, served: Mapping[str, object]) -> None:
        for wanted in self._wanted:
            if wanted.name not in served:
                raise InputError(
                    f"output {wanted.name} is not served, only {', '.join(served)}; "
                    f"to serve it, declare each output as in --output {wanted.name}=KIND"
                )


def _are_labels(array: np.ndarray) -> bool:
    return array.size == len(array) and (array.dtype.kind != "f" or not (array % 1).any())


def _ranked(scores: np.ndarray, count: int) -> np.ndarray:
    """Triton's classification extension: `score:index` for the best classes of each row."""
    rows = scores.reshape(len(scores), -1)
    best = np.argsort(-rows, kind="stable")[:, :count]
    cells = [[f"{row[at]:f}:{at}" for at in order] for row, order in zip(rows, best, strict=True)]
    return np.array(cells, object)
