"""JSON to arrays and back, with no room for two readings of one text."""

import json
import math
import re
import secrets
from collections.abc import Mapping
from typing import Any, NoReturn

import msgspec
import numpy as np
import orjson
import simdjson
from msgspec import Raw

from ringfence_schemas.errors import InputError
from ringfence_services.nesting import TOO_DEEP, is_too_deep
from ringfence_services.sidecar.front.errors import Rejection

MAX_DIMENSIONS = 8
MAX_COLUMNS = 16_384  # with names of their own
MAX_OBJECTS = 1_000_000  # JSON values that become Python objects; plain numbers never do

encode = msgspec.json.Encoder().encode

CUT = Raw(b'"%s"' % secrets.token_hex(16).encode())

_LONG = 2048
_OPENING = re.compile(rb"\s*:\s*\[")
_ANY = msgspec.json.Decoder()
_NUMBER_BYTES = b"0123456789+-.eE \t\r\n"
_PIECE = 4 << 20  # simdjson needs over ten times a text's size, and keeps it
_parser = simdjson.Parser()


class Strict(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Part of a request. Its fields are the allow-list."""


def decode[Value](body: bytes, decoder: msgspec.json.Decoder[Value], *, raw: bool = False) -> Value:
    """Read a body. The NaN that Python and TensorFlow write for a missing value becomes null.

    `raw` says that the decoder leaves the body's arrays of numbers as text.
    """
    if not raw:
        _limit(body, b",[{")
    elif len(body) > _PIECE:
        _limit(body, b'{"')
    if is_too_deep(body):
        raise InputError(TOO_DEEP)
    try:
        try:
            return decoder.decode(body)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            if b"NaN" not in body and b"Infinity" not in body:
                raise
            _limit(body, b",[{")
            return decoder.decode(encode(json.loads(body, parse_constant=_missing)))
    except ValueError as error:
        message = str(error).replace("Object contains unknown field", "Ringfence does not pass")
        raise InputError(f"bad request body: {message}") from None


def cut_numbers(body: bytes, key: bytes) -> tuple[bytes, Raw | None]:
    """Put `CUT` in place of a long array of numbers under `key`, so that it is scanned only once.

    The array is not yet known to be valid: `read_array` must see it before it is sent on.
    """
    at = body.find(key, 0, _LONG) + len(key) if len(body) > _LONG else 0
    if at < len(key) or not (opening := _OPENING.match(body, at)):
        return body, None
    start = opening.end() - 1
    stop = min((end for mark in b'"}' if (end := body.find(mark, start)) > 0), default=0)
    end = body.rfind(b"]", start, stop) + 1
    if end < start + _LONG or body[end:stop].strip() not in (b"", b","):
        return body, None
    return body[:start] + CUT + body[end:], Raw(memoryview(body)[start:end])


def as_written(data: Raw, body: bytes) -> Raw:
    """Numbers to send on, with missing values spelt as the client spelt them in `body`."""
    if b"N" in body and b"NaN" in body and b'"' not in (text := bytes(data)):
        return Raw(text.replace(b"null", b"NaN"))
    return data


def loads(data: Raw | bytes) -> Any:
    return decode(bytes(data), _ANY)


def dumps(array: np.ndarray) -> Raw:
    """An array as nested JSON, with null for NaN."""
    if array.dtype.kind in "OU":
        return Raw(encode(array.tolist()))
    return Raw(orjson.dumps(np.ascontiguousarray(array), option=orjson.OPT_SERIALIZE_NUMPY))


def read_array(data: Raw | bytes) -> np.ndarray:
    """A rectangular JSON array: float64 with NaN for null, or objects if it holds text."""
    text = bytes(data)
    shape = (-1,) if text.find(b"[", 1) < 0 else _numeric_shape(text)
    if shape and text.startswith(b"["):
        try:
            return (_numbers(text) if len(text) < _PIECE else _in_pieces(text)).reshape(shape)
        except TypeError, ValueError, RuntimeError:
            pass  # not only numbers
    return as_array(loads(text))


def as_array(values: Any) -> np.ndarray:
    try:
        cells = np.array(values, dtype=object)
        if cells.ndim > MAX_DIMENSIONS:
            raise InputError(f"an array has more than {MAX_DIMENSIONS} dimensions")
        kinds = set(map(type, cells.ravel()))
        if list in kinds:
            raise InputError("the rows of an array differ in length")
        if dict in kinds:
            raise InputError("an array holds a JSON object where a number or text belongs")
        return cells if str in kinds else cells.astype(np.float64)
    except InputError:
        raise
    except OverflowError:
        raise InputError("a number is too large") from None
    except ValueError:
        raise InputError("the rows of an array differ in length") from None


def as_columns(records: list[Any]) -> Mapping[str, list[Any]]:
    """Rows of JSON objects, by column. A key that a row leaves out is a missing value."""
    if not all(isinstance(record, dict) for record in records):
        raise InputError("rows mix JSON objects with other values")
    names = dict.fromkeys(name for record in records for name in record)
    if len(names) * len(records) > MAX_OBJECTS:
        _too_many()
    return {name: [record.get(name) for record in records] for name in names}


def _numbers(text: bytes) -> np.ndarray:
    return np.frombuffer(_parser.parse(text).as_buffer(of_type="d"))  # type: ignore[union-attr]


def _in_pieces(text: bytes) -> np.ndarray:
    """Cuts at commas, and gives each piece the brackets that it lacks."""
    numbers = np.empty(text.count(b",") + 1)
    start = filled = depth = 0
    while start == 0 or (depth > 0 and start < len(text)):
        end = text.find(b",", start + _PIECE) % (len(text) + 1)
        piece = b"[" * depth + text[start:end]
        depth = piece.count(b"[") - piece.count(b"]")
        part = _numbers(piece + b"]" * depth)
        numbers[filled : filled + len(part)] = part
        start, filled = end + 1, filled + len(part)
    if depth or filled < len(numbers):
        raise ValueError("not one whole array")
    return numbers


def _numeric_shape(text: bytes) -> tuple[int, ...]:
    """The shape of nested numbers, read from their brackets and commas; () for anything else."""
    skeleton = text.translate(None, _NUMBER_BYTES)
    head = skeleton[: MAX_DIMENSIONS + 1]
    depth = len(head) - len(head.lstrip(b"["))
    if depth > MAX_DIMENSIONS:
        raise InputError(f"an array has more than {MAX_DIMENSIONS} dimensions")
    shape: list[int] = []
    block = b""
    for level in range(1, depth + 1):
        length = skeleton.find(b"]" * level) + level - (depth - level)
        shape.insert(0, (length - 1) // (len(block) + 1))
        block = b"[" + ((block + b",") * shape[0])[:-1] + b"]"
    return tuple(shape) if block == skeleton and min(shape, default=0) > 0 else ()


def _limit(text: bytes, marks: bytes) -> None:
    if len(text) > MAX_OBJECTS and sum(map(text.count, marks)) > MAX_OBJECTS:
        _too_many()


def _too_many() -> NoReturn:
    raise Rejection(413, f"the request has over {MAX_OBJECTS:,} values that are not plain numbers")


def _missing(constant: str) -> float:
    if constant != "NaN":
        raise InputError("it holds an infinite number")
    return math.nan
