"""MessagePack for everything stored or sent, with numpy arrays and a format version."""

from typing import Any

import msgspec
import numpy as np

from ringfence_schemas.errors import InputError

_ARRAY = 1


def _encode_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.hasobject:
        raise TypeError(f"cannot store {type(value).__name__}")
    layout = np.lib.format.dtype_to_descr(value.dtype)
    return msgspec.msgpack.Ext(
        _ARRAY, msgspec.msgpack.encode((layout, value.shape, value.tobytes()))
    )


def _decode_array(_code: int, data: memoryview) -> np.ndarray:
    layout, shape, raw = msgspec.msgpack.decode(data)
    if isinstance(layout, list):
        layout = [(name, kind, *map(tuple, rest)) for name, kind, *rest in layout]
    return np.frombuffer(raw, np.dtype(layout)).reshape(shape).copy()


def _already_decoded(_kind: type, value: Any) -> Any:
    return value


_encoder = msgspec.msgpack.Encoder(enc_hook=_encode_array)


def pack(name: str, version: int, value: Any) -> bytes:
    """Serialise `value` as version `version` of the format `name`."""
    return _encoder.encode((name, version, value))


def unpack[T](name: str, version: int, data: bytes | memoryview, kind: type[T]) -> T:
    """Read what `pack` wrote. Raises `InputError` for any other format or version."""
    try:
        found, found_version, body = msgspec.msgpack.decode(data, type=tuple[str, int, msgspec.Raw])
        if (found, found_version) == (name, version):
            return msgspec.msgpack.decode(
                body, type=kind, ext_hook=_decode_array, dec_hook=_already_decoded
            )
    except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"not a readable Ringfence {name}: {error}") from None
    raise InputError(
        f"expected version {version} of a Ringfence {name}, "
        f"found version {found_version} of a {found}"
    )
