"""Checks an analyst's query before an engine sees it.

The engines' read-only mode stops writes. What it lets through differs between releases, so
the ways out to files and other hosts are refused here as well.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from ringfence_schemas.errors import InputError
from ringfence_services.history.literals import bind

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
            return bind(token["key"], token["type"], params)
        return " " if token.lastgroup == "space" else token[0]

    return "".join(map(spell, tokens))
