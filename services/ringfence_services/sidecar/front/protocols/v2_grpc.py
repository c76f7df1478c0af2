"""V2's gRPC messages to and from its HTTP form, so that one adapter reads both."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.protocols import tensors
from ringfence_services.sidecar.front.protocols.v2 import Output
from ringfence_services.sidecar.front.protocols.v2_messages import messages
from ringfence_services.sidecar.front.protocols.v2_wire import join
from ringfence_services.sidecar.front.upstream import Headers

_MAX_PARAMETERS = 16
_CONTENTS = {
    **{datatype: datatype.lower() for datatype in ("BOOL", "INT64", "UINT64", "FP32", "FP64")},
    **{f"INT{bits}": "int" for bits in (8, 16, 32)},
    **{f"UINT{bits}": "uint" for bits in (8, 16, 32)},
    "BYTES": "bytes",
}


def as_http(request: Any) -> tuple[bytes, Headers]:
    if max(len(request.inputs), len(request.outputs)) > jsondata.MAX_COLUMNS:
        raise InputError(f"the request names more than {jsondata.MAX_COLUMNS} tensors")
    if len(request.raw) not in (0, len(request.inputs)):
        raise InputError("raw_input_contents must have one entry for each input")
    tail = list(request.raw) or [_packed(tensor) for tensor in request.inputs]
    inputs = [
        {
            "name": tensor.name,
            "shape": tensor.shape[: jsondata.MAX_DIMENSIONS + 1],
            "datatype": tensor.datatype,
            "parameters": _parameters(tensor) | {"binary_data_size": len(data)},
        }
        for tensor, data in zip(request.inputs, tail, strict=True)
    ]
    outputs = [{"name": each.name, "parameters": _parameters(each)} for each in request.outputs]
    head = {"inputs": inputs, "outputs": outputs, "parameters": _parameters(request)}
    return join(jsondata.encode(head), tail)


def as_response(request: Any, outputs: Iterable[Output]) -> Any:
    """Raw contents answer raw contents, and typed contents answer typed ones."""
    response = messages.Response(
        model_name=request.model_name, model_version=request.model_version, id=request.id
    )
    outputs = list(outputs)
    raw = request.raw or any(output.datatype not in _CONTENTS for output in outputs)
    for name, datatype, array, content_type, _ in outputs:
        tensor = response.outputs.add(name=name, datatype=datatype, shape=array.shape)
        if content_type:
            tensor.parameters.add(key="content_type", value={"string": content_type})
        if raw:
            response.raw.append(bytes(tensors.to_bytes(array, datatype)))
        else:
            values = tensors.encoded(array) if datatype == "BYTES" else array.ravel().tolist()
            getattr(tensor.contents, _CONTENTS[datatype]).extend(values)
    return response


def _packed(tensor: Any) -> bytes:
    if tensor.datatype not in _CONTENTS:
        raise InputError(f"input {tensor.name}: {tensor.datatype} has no typed contents")
    values = getattr(tensor.contents, _CONTENTS[tensor.datatype])
    if len(values) > 4 * jsondata.MAX_OBJECTS:
        raise InputError(f"input {tensor.name}: send this many values as raw_input_contents")
    if tensor.datatype == "BYTES":
        return tensors.prefixed(values)
    try:
        return np.array(values[:], tensors.DTYPES[tensor.datatype]).tobytes()
    except OverflowError:
        raise InputError(f"input {tensor.name}: a value is not {tensor.datatype}") from None


def _parameters(holder: Any) -> dict[str, Any]:
    if len(holder.parameters) > _MAX_PARAMETERS:
        raise InputError(f"there are more than {_MAX_PARAMETERS} parameters")
    return {
        each.key: getattr(each.value, each.value.WhichOneof("choice") or "string")
        for each in holder.parameters
    }
