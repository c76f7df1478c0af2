"""Turns values and parameters into SQL literals."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from ringfence_schemas.errors import InputError

_UNSAFE_BYTE = re.compile(rb"[^A-Za-z0-9 _.:-]")


def literal(value: str | float | Collection[Any]) -> str:
    """`value` as SQL that can mean nothing else."""
    if isinstance(value, str):
        raw = value.encode(errors="surrogatepass")
        return "'" + _UNSAFE_BYTE.sub(lambda byte: b"\\x%02x" % byte[0][0], raw).decode() + "'"
    if isinstance(value, int | float):
        return repr(value) if value >= 0 else f"({value!r})"
    return "[" + ", ".join(map(literal, value)) + "]"


def parse_time(value: str | float) -> float:
    """Epoch seconds from ISO 8601 text (UTC unless it says otherwise) or from a number."""
    try:
        moment = datetime.fromisoformat(str(value)) if "-" in str(value) else None
        ts = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else float(value)
    except ValueError:
        ts = math.nan
    if not 0 <= ts < 2**32:
        raise InputError(f"{value!r} is not a time like 2027-01-05 or 2027-01-05T09:00+01:00")
    return ts


def _typed(kind: Any) -> Callable[[Any], str]:
    return lambda value: literal(msgspec.convert(value, kind, strict=False))


def _strings(value: Any) -> str:
    items = msgspec.json.decode(value) if isinstance(value, str) else value
    return _typed(list[str])(items) if items else "emptyArrayString()"


_PARAMETER_TYPES: dict[str, Callable[[Any], str]] = {
    "String": _typed(str),
    "Int64": _typed(int),
    "UInt64": _typed(int),
    "Float64": _typed(float),
    "DateTime": lambda value: f"toDateTime({int(parse_time(value))}, 'UTC')",
    "Array(String)": _strings,
}


def bind(key: str, kind: str, params: Mapping[str, Any]) -> str:
    if key not in params:
        raise InputError(f"the query needs a value for the parameter {key}")
    if kind not in _PARAMETER_TYPES:
        raise InputError(f"parameter {key}: the type must be one of {', '.join(_PARAMETER_TYPES)}")
    try:
        return f" {_PARAMETER_TYPES[kind](params[key])} "
    except (msgspec.DecodeError, InputError) as error:
        raise InputError(f"parameter {key}: {error}") from None
