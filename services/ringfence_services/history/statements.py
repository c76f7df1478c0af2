"""Turns values into SQL literals, and checks an analyst's query before an engine sees it.

The engines' read-only mode stops writes. What it lets through differs between releases, so
the ways out to files and other hosts are refused here as well.
"""

import math
import re
from collections.abc import Callable, Collection, Mapping
from datetime import UTC, datetime
from typing import Any

import msgspec

from ringfence_schemas.errors import InputError

MAX_QUERY_BYTES = 250_000  # just under ClickHouse's own default

_TOKEN = re.compile(
    r"""(?P<space>[ \t\r\n]+|--[^\n]*|/\*.*?\*/)
      | (?P<text>'(?:[^'\\]|\\.|'')*+')
      | (?P<name>[A-Za-z_][A-Za-z0-9_]*|`[^`\\]+`(?!`)|"[^"\\]+"(?!"))
      | (?P<parameter>\{\s*(?P<key>\w+)\s*:\s*(?P<type>[\w()]+)\s*\})
      | (?P<other>[0-9]+|/(?![/*])|[-+*%=<>!?:.,()\[\]|;])""",
    re.VERBOSE | re.DOTALL,
)
_OPENINGS = {"select", "with", "(", "show", "describe", "desc"}
_FORBIDDEN_WORD = re.compile(
    # ClickHouse accepts a function's bare name in place of a lambda, so these need no bracket.
    r"file|outfile|catboostevaluate|ai(classify|embed|extract|filter|generate|redact|similarity|translate)"
)
_CLAUSES = {"settings", "format"}
_HARMLESS_CALLS = {"numbers", "format", "values"}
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


def _bind(key: str, kind: str, params: Mapping[str, Any]) -> str:
    if key not in params:
        raise InputError(f"the query needs a value for the parameter {key}")
    if kind not in _PARAMETER_TYPES:
        raise InputError(f"parameter {key}: the type must be one of {', '.join(_PARAMETER_TYPES)}")
    try:
        return f" {_PARAMETER_TYPES[kind](params[key])} "
    except (msgspec.DecodeError, InputError) as error:
        raise InputError(f"parameter {key}: {error}") from None


def _tokens(sql: str) -> list[re.Match[str]]:
    tokens, position = [], 0
    while position < len(sql):
        token = _TOKEN.match(sql, position)
        if token is None:
            raise InputError(f"cannot read the query from {sql[position : position + 20]!r}")
        tokens.append(token)
        position = token.end()
    while tokens and (tokens[-1].lastgroup == "space" or tokens[-1][0] == ";"):
        tokens.pop()
    return tokens


def _check(words: list[str], table_functions: Collection[str]) -> None:
    if not words or words[0] not in _OPENINGS:
        raise InputError("the history is read-only: expected SELECT, SHOW or DESCRIBE")
    for word, following in zip(words, [*words[1:], ""], strict=True):
        name = word.strip('`"')
        if word == ";":
            raise InputError("expected one statement, found several")
        if word in _CLAUSES and following.strip('`"')[:1].isalpha() and following != "from":
            raise InputError(f"a query cannot have a {word.upper()} clause")
        reaches_out = following == "(" and name in table_functions and name not in _HARMLESS_CALLS
        if reaches_out or _FORBIDDEN_WORD.fullmatch(name):
            raise InputError(f"a query can read only the history, so it cannot use {name}")


def read_only(sql: str, params: Mapping[str, Any], table_functions: Collection[str]) -> str:
    """One reading statement, without comments and with its `{name:Type}` parameters filled in.

    `table_functions` are the engine's, in lower case.
    """
    if len(sql) > MAX_QUERY_BYTES:
        raise InputError(f"a query may be at most {MAX_QUERY_BYTES:,} bytes long")
    tokens = _tokens(sql.encode(errors="replace").decode())
    _check([t[0].lower() for t in tokens if t.lastgroup != "space"], table_functions)

    def spell(token: re.Match[str]) -> str:
        if token.lastgroup == "parameter":
            return _bind(token["key"], token["type"], params)
        return " " if token.lastgroup == "space" else token[0]

    return "".join(map(spell, tokens))
