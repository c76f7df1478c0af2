"""V2's tensors: their datatypes, and their JSON and binary encodings."""

import math
import struct
from collections.abc import Iterable, Sequence

import numpy as np
from msgspec import Raw

from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front import jsondata
from ringfence_services.sidecar.front.upstream import Buffer

DTYPES: dict[str, np.dtype] = {
    "BOOL": np.dtype(bool),
    "BYTES": np.dtype(object),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}
_NAMES = {dtype: name for name, dtype in DTYPES.items()}
_LENGTH = struct.Struct("<I")


def datatype_of(array: np.ndarray) -> str:
    return "FP32" if array.dtype.kind == "f" else _NAMES.get(array.dtype, "BYTES")


def from_json(data: Raw, datatype: str, shape: Sequence[int]) -> np.ndarray:
    """The values as the model will hold them: a cast must not change one after it is monitored."""
    dtype = _dtype(datatype)
    array = jsondata.read_array(data)
    if array.ndim != 1 and array.shape != tuple(shape):
        raise InputError(f"its data is nested as {list(array.shape)}, not as its shape")
    array = shaped(array, shape)
    if datatype == "BYTES":
        cells = array.astype(object)
        cells[cells != cells] = None
        if not set(map(type, cells.ravel())) <= {str, type(None)}:
            raise InputError("BYTES data must be strings")
        return cells
    if array.dtype.kind == "O":
        raise InputError(f"{datatype} data must be numbers")
    if datatype in ("FP32", "FP64"):
        return array
    narrow = _narrowed(array, dtype, datatype)
    if narrow.dtype.kind != "f" and max(array.max(), -array.min()) >= 2**53:  # beyond float64
        return np.array(jsondata.loads(data), object).astype(dtype).reshape(shape)
    return narrow


def from_bytes(data: bytes | memoryview, datatype: str, shape: Sequence[int]) -> np.ndarray:
    dtype = _dtype(datatype)
    if datatype == "BYTES":
        return shaped(np.array(_strings(data), object), shape)
    if len(data) % dtype.itemsize:
        raise InputError(f"{len(data)} bytes are not a whole number of {datatype} values")
    array = shaped(np.frombuffer(data, dtype), shape)
    return array.view(np.uint8) != 0 if datatype == "BOOL" else array


def to_bytes(array: np.ndarray, datatype: str) -> Buffer:
    if datatype != "BYTES":
        return array.astype(DTYPES[datatype], copy=False).ravel().view(np.uint8).data
    return prefixed(encoded(array))


def encoded(array: np.ndarray) -> list[bytes]:
    return [str(cell).encode() for cell in array.ravel()]


def prefixed(texts: Iterable[bytes]) -> bytes:
    return b"".join(_LENGTH.pack(len(text)) + text for text in texts)


def shaped(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    if not 0 < len(shape) <= jsondata.MAX_DIMENSIONS or min(shape) < 1:
        raise InputError(f"a shape must be 1 to {jsondata.MAX_DIMENSIONS} positive numbers")
    if array.size != math.prod(shape):
        raise InputError(f"it has {array.size} values, which do not fill shape {list(shape)}")
    return array.reshape(shape)


def _dtype(datatype: str) -> np.dtype:
    if datatype not in DTYPES:
        raise InputError(f"its datatype {datatype} is not one of {', '.join(DTYPES)}")
    return DTYPES[datatype]


def _narrowed(array: np.ndarray, dtype: np.dtype, datatype: str) -> np.ndarray:
    with np.errstate(invalid="ignore", over="ignore"):
        narrow = array.astype(dtype)
    if dtype.kind == "f":
        return narrow
    missing = np.isnan(array)
    if not ((narrow == array) | missing).all():
        raise InputError(f"it holds a value that is not {datatype}")
    return array if missing.any() else narrow


def _strings(data: bytes | memoryview) -> list[str]:
    texts: list[str] = []
    at = 0
    try:
        while at < len(data) and len(texts) < jsondata.MAX_OBJECTS:
            start = at + _LENGTH.size
            at = start + _LENGTH.unpack_from(data, at)[0]
            texts.append(str(data[start:at], "utf-8"))
    except struct.error:
        at = -1
    except UnicodeDecodeError:
        raise InputError("BYTES data must be UTF-8 text") from None
    if at != len(data):
        raise InputError("the lengths in its BYTES data do not add up to its size")
    return texts
