"""JSON Lines. A bad line costs that line alone, and a key may change type from line to line."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

import msgspec
import numpy as np
import pyarrow as pa

from ringfence_services.files.blocks import BLOCK_BYTES, MAX_LINE_BYTES, Block, spelled
from ringfence_services.files.problems import ONE_DOCUMENT, Problems, quoted
from ringfence_services.nesting import TOO_DEEP, is_too_deep

MAX_CELLS = 20_000_000  # rows x distinct keys in one block

_decode = msgspec.json.Decoder(dict[str, Any]).decode


def read_json_lines(stream: BinaryIO, problems: Problems) -> Iterator[Block]:
    records: list[dict[str, Any]] = []
    lines: list[int] = []
    size = 0
    with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
            if len(line) == MAX_LINE_BYTES:
                raise problems.error(f"the line is longer than {MAX_LINE_BYTES >> 20} MB", number)
            try:
                records.append(_record(line))
            except ValueError as error:
                if line.strip():
                    problems.skip(number, f"not one JSON object ({error}): {quoted(line.strip())}")
                    problems.check(finished=False)
                continue
            lines.append(number)
            size += len(line)
            if size >= BLOCK_BYTES:
                yield _block(records, lines, problems)
                records, lines, size = [], [], 0
    if lines == [1] and records[0] and all(type(v) in (list, dict) for v in records[0].values()):
        raise problems.error(ONE_DOCUMENT)
    if records:
        yield _block(records, lines, problems)


def _record(line: str) -> dict[str, Any]:
    if is_too_deep(text := line.encode()):
        raise ValueError(TOO_DEEP)
    try:
        return _decode(text)
    except msgspec.DecodeError:
        with suppress(ValueError):  # Python's own encoder writes NaN and Infinity, which JSON lacks
            if isinstance(record := json.loads(line), dict):
                return record
        raise


def _block(records: list[dict[str, Any]], lines: list[int], problems: Problems) -> Block:
    names = dict.fromkeys(chain.from_iterable(records))
    if len(names) * len(records) > MAX_CELLS:
        raise problems.error(f"the lines from here on use {len(names):,} different keys", lines[0])
    columns = {name: _column([record.get(name) for record in records]) for name in names}
    return Block(columns, np.array(lines))


def _column(values: list[Any]) -> pa.Array:
    objects = [value for value in values if type(value) is dict]
    keys = dict.fromkeys(chain.from_iterable(objects))
    if len(keys) * len(values) > MAX_CELLS:
        return spelled(values)
    if not keys or 2 * len(objects) < len(values):
        return _typed(values)
    # Key by key, so that one "n/a" among numbers does not turn every object into text.
    rows = [value if type(value) is dict else {} for value in values]
    fields = [_typed([row.get(key) for row in rows]) for key in keys]
    return pa.StructArray.from_arrays(fields, spelled(list(keys)).to_pylist())


def _typed(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values)
    except pa.ArrowException, OverflowError, UnicodeError:
        return spelled(values)
