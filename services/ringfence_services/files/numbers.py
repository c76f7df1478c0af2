"""Numbers and lists of numbers, as programs and spreadsheets spell them."""

from collections.abc import Callable
from contextlib import suppress

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringfence_services.files.blocks import as_text, flags, is_list, is_number, spelled

MISSING = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "?", "-"])

_PLAIN = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_GROUP = "[ '’]"
# A number whose decimal mark is the key.
_SPELLING = {
    mark: rf"^[+-]?((\d+|[1-9]\d?\d?(({_GROUP}|[{other}])\d\d\d)+)([{mark}]\d*)?|[{mark}]\d+)"
    r"(e[+-]?\d+)?$"
    for mark, other in (".,", ",.")
}
_DRESSED = r"^-?\p{Sc} ?-?[\d.,]+$|^-?[\d.,]+ ?[\p{Sc}%-]$|^\([\d.,]+\)$"
_LIST = r"""^([][(){}"',;|\s\d.e+-]|nan|null|none|inf(inity)?|true|false)+$"""


class AmbiguousNumber(Exception):
    def __init__(self, index: int) -> None:
        self.index = index


def tidy(text: pa.Array) -> pa.Array:
    """Lower-case, trimmed, with plain digits and spaces, and null where a value is missing."""
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    text = pc.ascii_lower(pc.utf8_trim_whitespace(text))
    return pc.if_else(pc.is_in(text, MISSING), None, text)


def count_numbers(column: pa.Array) -> tuple[int, int]:
    """How many cells are numbers in some spelling, and how many are something else."""
    if is_number(column):
        return len(column) - column.null_count, 0
    with suppress(pa.ArrowInvalid):
        return len(_floats(as_text(column).drop_null())), 0
    text = tidy(as_text(column)).drop_null()
    pattern = "|".join([_PLAIN, *_SPELLING.values(), "^(true|false)$"])
    numbers = int(_matches(text, pattern).sum())
    return numbers, len(text) - numbers


def dressed_numbers(column: pa.Array) -> pa.Array:
    """The distinct cells like $5, 5%, (5) and 5-, of which a model may have been sent anything."""
    text = tidy(as_text(column)).unique()
    return text.filter(_matches(text, _DRESSED))


def holds_lists(column: pa.Array) -> bool:
    if is_list(column) or is_number(column):
        return True
    text = tidy(as_text(column[:50])).drop_null()
    return 2 * _matches(text, _LIST).sum() > len(text)


def split_lists(column: pa.Array, *, words: bool = False) -> tuple[pa.Array, np.ndarray]:
    """Every cell's items in one array, and their count by cell. Nested lists are flattened."""
    lengths = np.ones(len(column), np.int64)
    if not is_list(column) and not is_number(column):
        text = as_text(column)
        column = _split_json(text) if words else _split_text(text)
    while is_list(column):
        ends = np.r_[0, np.cumsum(pc.list_value_length(column).fill_null(0).to_numpy())]
        lengths = np.diff(ends[np.r_[0, np.cumsum(lengths)]])
        column = pc.list_flatten(column)
    return column, lengths


def _split_json(text: pa.Array) -> pa.Array:
    """Lists that hold words need a real parser: a word may contain any separator."""
    rows = []
    for cell in text.to_pylist():
        try:
            rows.append(
                msgspec.json.decode(cell or "[]", type=list[str | float | int | bool | None])
            )
        except msgspec.DecodeError:
            rows.append([])
    ends = np.cumsum([0, *map(len, rows)])
    return pa.ListArray.from_arrays(ends, spelled([item for row in rows for item in row]))


def _split_text(text: pa.Array) -> pa.Array:
    validity, offsets, data = text.buffers()
    raw = data.to_pybytes() if data else b""
    marks = b"[](){}\"';|" + (b"" if b";" in raw[:256] else b",")  # "1,5;2" has a decimal comma
    spaced = pa.py_buffer(raw.translate(bytes.maketrans(marks, b" " * len(marks))))
    text = pa.Array.from_buffers(text.type, len(text), [validity, offsets, spaced], -1, text.offset)
    text = pc.ascii_trim_whitespace(text)
    return pc.ascii_split_whitespace(pc.if_else(pc.equal(text, ""), None, text))


class NumberReader:
    """Reads one file's numbers. The first that leave no doubt settle its decimal mark."""

    def __init__(self) -> None:
        self.mark: str | None = None

    def read(self, cells: pa.Array) -> tuple[np.ndarray, np.ndarray | None]:
        """Floats with NaN for what is missing, and a mask of the cells that are not numbers."""
        if cells.type == pa.float32():
            return cells.to_numpy(zero_copy_only=False), None
        if pa.types.is_integer(cells.type) and cells.type.bit_width <= 16:  # such as pixels
            return self.read(cells.cast(pa.float32()))
        if is_number(cells):
            return _floats(cells), None
        text = as_text(cells)
        if self.mark != ",":
            try:
                numbers = _floats(text)
            except pa.ArrowInvalid:
                pass
            else:
                self._settle(lambda: tidy(text[:1000]))
                return numbers, None
        distinct = text.dictionary_encode(null_encoding="encode")
        places = distinct.indices.to_numpy()
        try:
            numbers, wrong = self._read_spelled(tidy(distinct.dictionary))
        except AmbiguousNumber as doubt:
            raise AmbiguousNumber(int(np.argmax(places == doubt.index))) from None
        return numbers[places], wrong[places]

    def _settle(self, cells: Callable[[], pa.Array]) -> None:
        if self.mark is None:
            text = cells()
            point, comma = (_matches(text, _SPELLING[mark]).sum() for mark in ".,")
            if point != comma:
                self.mark = "." if point > comma else ","

    def _read_spelled(self, text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        self._settle(lambda: text)
        if self.mark is None and (doubtful := _matches(text, r"^[+-]?[\d.]+,[\d,]+$")).any():
            raise AmbiguousNumber(int(np.argmax(doubtful)))
        mark = self.mark or "."
        for word, digit in (("true", "1"), ("false", "0")):
            text = pc.if_else(pc.equal(text, word), digit, text)
        known = _matches(text, _SPELLING[mark] + "|^[+-]?inf(inity)?$")
        plain = pc.if_else(known, text, None)
        for group in (" ", "'", "’", ",."[mark == ","]):
            plain = pc.replace_substring(plain, group, "")
        return _floats(pc.replace_substring(plain, ",", ".")), flags(text.is_valid()) & ~known


def _floats(cells: pa.Array) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def _matches(text: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(text, pattern))
