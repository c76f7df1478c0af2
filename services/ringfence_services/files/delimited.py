"""CSV and its relatives: finds the separator and the header, then reads every cell as text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ringfence_services.files.blocks import (
    BLOCK_BYTES,
    MAX_LINE_BYTES,
    ROLES,
    Block,
    blank,
    folded,
)
from ringfence_services.files.problems import ONE_DOCUMENT, Problems, quoted

SEPARATORS = ",;\t|"
ROWS_SEARCHED = 40
_ROW_IN_CELL = r"\n(\d{4}-\d\d-\d\d|\d{10})[^\n]*"  # a line that starts with a time
_BARE_LIST = re.compile(r"\s*(\[.*\]|[\d.e+-]+( +[\d.e+-]+)+)\s*")  # JSON, or numpy's savetxt


class Header(NamedTuple):
    separator: str
    cells: list[str]
    start: int  # lines above it
    end: int  # lines above the first row of data


def read_delimited(start: Callable[[], BinaryIO], problems: Problems) -> Iterator[Block]:
    with _text(start()) as text:
        lines = _first_lines(text, problems)
    bare = lines[0] and all(_BARE_LIST.fullmatch(line) for line in lines if line.strip())
    if bare and not any(map(str.strip, lines[1:])):
        raise problems.error(ONE_DOCUMENT)
    header = Header("\x1f", ["input"], 0, 0) if bare else _find_header(lines)
    if header is None:
        return
    names = [cell.strip() for cell in header.cells]
    if _is_data(names):
        problems.note("the file has no header, so every column is read as a feature")
        names, header = [f"x{i}" for i in range(len(names))], header._replace(end=header.start)
    elif header.start:
        problems.note(f"the header is on line {header.start + 1}; the lines above it are ignored")
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise problems.error(f"two columns are named {quoted(name)}; rename one", header.end)

    longest = max(map(len, lines))
    with start() as stream:
        stream.read(len("".join(lines[: header.end]).encode()))
        if stream.peek(1):  # type: ignore[attr-defined]
            yield from _read_rows(stream, header, names, max(BLOCK_BYTES, 4 * longest), problems)


def _text(stream: BinaryIO) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, encoding="utf-8", newline="")


def _first_lines(text: io.TextIOWrapper, problems: Problems) -> list[str]:
    lines: list[str] = []
    size = 0
    while len(lines) < ROWS_SEARCHED and size < MAX_LINE_BYTES:
        lines.append(text.readline(MAX_LINE_BYTES))
        size += len(lines[-1])
    if len(lines[-1]) == MAX_LINE_BYTES:
        raise problems.error(f"the line is longer than {MAX_LINE_BYTES >> 20} MB", len(lines))
    return lines


def _find_header(lines: list[str]) -> Header | None:
    """The row that names the most known columns, or else the first of the table's full width."""
    csv.field_size_limit(MAX_LINE_BYTES)
    lines = [lines[0].removeprefix("\ufeff"), *lines[1:]]
    best: tuple[tuple[int, int, int], Header] | None = None
    for separator in SEPARATORS:
        rows = list(_rows(lines, separator))
        if not rows:
            continue
        widths = Counter(len(row.cells) for row in rows)
        width = max(widths, key=lambda width: (widths[width], width))
        fullest = max(sum(map(bool, row.cells)) for row in rows if len(row.cells) == width)
        first = next(
            row
            for row in rows
            if len(row.cells) == width and sum(map(bool, row.cells)) > fullest / 2
        )
        named = max(rows, key=_roles_named)
        # A lone "Account:" in a title, or "input" in a cell, does not make a header.
        alone = len(named.cells) == 1 and named.start <= first.start
        roles = _roles_named(named)
        header = named if roles > 1 or (roles and alone) else first
        # Decimal commas split a table of semicolons into more cells, but not its header.
        fits = (width > 1) * (widths[width] + 1)
        score = (_roles_named(header), fits, int(separator != ","))
        if best is None or (score > best[0] and len(header.cells) > 1):
            best = score, header
    return best[1] if best else None


def _rows(lines: list[str], separator: str) -> Iterator[Header]:
    reader = csv.reader(lines, delimiter=separator)
    start = 0
    for cells in islice(reader, ROWS_SEARCHED):
        if any(cell.strip() for cell in cells):
            yield Header(separator, cells, start, reader.line_num)
        start = reader.line_num


def _roles_named(row: Header) -> int:
    return len({folded(cell) for cell in row.cells if len(cell) < 20}.intersection(ROLES))


def _is_data(names: list[str]) -> bool:
    """Numbers are no names, unless they count the columns, as pandas writes them."""
    try:
        numbers = [float(name.replace(",", ".")) for name in names if name]
    except ValueError:
        return False
    return not (all(name.isdigit() for name in names if name) and all(np.diff(numbers) == 1))


def _read_rows(
    stream: BinaryIO, header: Header, names: list[str], block_bytes: int, problems: Problems
) -> Iterator[Block]:
    ragged: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    keys = [str(i) for i in range(len(names))]
    reader = pyarrow.csv.open_csv(
        stream,
        # Naming a codec has Python check the text, which Arrow does not do for ragged rows.
        pyarrow.csv.ReadOptions(
            use_threads=False, block_size=block_bytes, column_names=keys, encoding="utf-8-sig"
        ),
        pyarrow.csv.ParseOptions(
            delimiter=header.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    )
    padded = len(names) > 1 and all(cell.startswith(" ") for cell in header.cells[1:])
    numbering = _Numbering(header, problems)
    for batch in reader:
        columns = batch.columns
        # Searching a column's bytes is far quicker than asking each of its cells.
        tall = [column for column in columns if b"\n" in column.buffers()[2].to_pybytes()]
        lines = numbering.advance(_count(tall, "\n", len(batch)), ragged)
        swallowed = _count(tall, _ROW_IN_CELL + re.escape(header.separator), len(batch))
        for line in lines[swallowed > 0][:1]:
            problems.note(f"a cell on line {line} seems to hold further rows; is a quote missing?")
        if padded:
            columns = [pc.utf8_trim(column, " ") for column in columns]
        filled = _filled(columns)
        if not filled.all():
            columns, lines = [column.filter(filled) for column in columns], lines[filled]
        yield Block({name: c for name, c in zip(names, columns, strict=True) if name}, lines)
    numbering.advance(np.zeros(0, int), ragged)


class _Numbering:
    """Turns the parser's count of rows into lines of the file: a quoted cell can span several."""

    def __init__(self, header: Header, problems: Problems) -> None:
        self.header, self.problems = header, problems
        self.row, self.line = 1, header.end + 1

    def advance(self, breaks: np.ndarray, ragged: list[pyarrow.csv.InvalidRow]) -> np.ndarray:
        """The lines of the next whole rows. Reports and removes the ragged rows among them."""
        count, due = len(breaks), []
        for row in ragged:
            if row.number > self.row + count:
                break
            due.append(row)
            count += 1
        del ragged[: len(due)]
        places = np.array([row.number - self.row for row in due], int)
        whole = np.ones(count, bool)
        whole[places] = False
        spans = np.ones(count, int)
        spans[whole] += breaks
        spans[places] += np.array([row.text.count("\n") for row in due], int)
        lines = self.line + np.cumsum(spans) - spans
        for row, place in zip(due, places, strict=True):
            if row.text.strip(self.header.separator + ' \t\r\n"'):
                why = (
                    f"{row.actual_columns} cells where the header has {row.expected_columns}; "
                    f"is it cut off, or is a quote missing? {quoted(row.text)}"
                )
                self.problems.skip(int(lines[place]), why, int(spans[place]))
        self.row, self.line = self.row + count, self.line + int(spans.sum())
        return lines[whole]


def _count(columns: list[pa.Array], pattern: str, rows: int) -> np.ndarray:
    counts = (pc.count_substring_regex(column, pattern).to_numpy() for column in columns)
    return sum(counts, np.zeros(rows, int))


def _filled(columns: list[pa.Array]) -> np.ndarray:
    filled = np.zeros(len(columns[0]), bool)
    for column in columns:
        filled |= ~blank(column)
        if filled.all():
            break
    return filled
