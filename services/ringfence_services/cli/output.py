"""Prints results so that callers' text stays text in a terminal and in a spreadsheet."""

import csv
import sys
from collections.abc import Sequence
from typing import Any

import msgspec

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_WIDEST_PADDING = 80


def printable(text: str) -> str:
    """`text` with line breaks, terminal escapes and other invisible characters spelt out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_json(value: Any) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def _text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def print_table(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    def cell(value: Any) -> str:
        short = isinstance(value, float) and abs(value) < 1_000
        return printable(f"{value:.6g}" if short else _text(value))

    lines = [[cell(value) for value in row] for row in (columns, *rows)]
    widths = [min(max(map(len, cells)), _WIDEST_PADDING) for cells in zip(*lines, strict=True)]
    aligns = [
        ">" if any(isinstance(row[index], int | float) for row in rows) else "<"
        for index in range(len(columns))
    ]
    for line in lines:
        padded = map("{:{}{}}".format, line, aligns, widths, strict=True)
        print("  ".join(padded).rstrip())


def print_csv(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def cell(value: Any) -> Any:
        if isinstance(value, int | float):
            return value
        text = _text(value)
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text

    # Quoting all text keeps it in one cell where the spreadsheet's separator is a semicolon.
    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(cell, row) for row in (columns, *rows))
