"""Checks inputs against the reference's layout and puts them in one canonical array."""

import math
import zlib
from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from ringfence.queries import Inputs
from ringfence_schemas.errors import InputError

LARGEST_VALUE = 1e20  # above a timestamp in nanoseconds, and far from float32's overflow
MAX_LEVELS = 48  # of one column; rarer categories share a slot
NUMBERS = "biuf"


class TextLayout(msgspec.Struct, frozen=True, tag=True):
    """One text a query."""

    names: tuple[str, ...] = ()

    def prepare(self, inputs: Inputs) -> np.ndarray:
        if isinstance(inputs, Mapping):
            inputs = _join(_pick(inputs, self.names))
        cells = _matrix(inputs)
        if cells.shape[1] != 1:
            raise InputError(f"expected one text a row, found {cells.shape[1]} values")
        return np.array([_text(cell) for cell in cells[:, 0].tolist()], object)


class TableLayout(msgspec.Struct, frozen=True, dict=True, tag=True):
    """Numbers and categories, as float32.

    A category becomes its position in `levels`, or a negative hash if it is not among them.
    A missing cell of either kind is NaN.
    """

    shape: tuple[int, ...]  # of one reference row
    names: tuple[str, ...] = ()
    levels: dict[int, tuple[int, ...]] = {}  # by column: hashes of its common categories

    @cached_property
    def width(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def _codes(self) -> dict[int, dict[int, int]]:
        return {at: {h: i for i, h in enumerate(hashes)} for at, hashes in self.levels.items()}

    def prepare(self, inputs: Inputs) -> np.ndarray:
        cells = _join(_pick(inputs, self.names)) if isinstance(inputs, Mapping) else _matrix(inputs)
        if cells.shape[1] != self.width:
            raise InputError(
                f"expected {self.width} values a row, as in the reference, found {cells.shape[1]}"
            )
        if self.levels or cells.dtype.kind not in NUMBERS:
            columns = [self._read(at, column) for at, column in enumerate(cells.T.tolist())]
            cells = np.array(columns, np.float64).T
        # One quick product clears nearly every request. NaN, a missing value, fails it too.
        if cells.dtype.kind == "f" and not float(np.vdot(cells, cells)) < LARGEST_VALUE**2:
            self._check_sizes(cells)
        return np.ascontiguousarray(cells, np.float32)

    def _check_sizes(self, cells: np.ndarray) -> None:
        rows, columns = np.nonzero(np.abs(cells) > np.float64(LARGEST_VALUE))
        if len(rows):
            infinite = np.isinf(cells[rows[0], columns[0]])
            fault = "an infinite value" if infinite else f"a value beyond ±{LARGEST_VALUE:g}"
            raise InputError(f"{self._label(int(columns[0]))} holds {fault}")

    def _read(self, at: int, column: list[Any]) -> list[float]:
        if (codes := self._codes.get(at)) is not None:
            return [
                math.nan if level is None else codes.get(level, -1 - (level >> 9))
                for level in map(_level, column)
            ]
        try:
            return list(map(_number, column))
        except TypeError, ValueError, OverflowError:
            raise InputError(f"{self._label(at)} must hold numbers, as in the reference") from None

    def _label(self, at: int) -> str:
        return f"column {self.names[at]!r}" if len(self.names) == self.width else f"column {at}"


Layout = TextLayout | TableLayout


def learn_layout(inputs: Inputs) -> Layout:
    names: tuple[str, ...] = ()
    if isinstance(inputs, Mapping):
        parts = _pick(inputs, ())
        if len(parts) == 1 and _matrix(parts[0]).shape[1] > 1:
            return learn_layout(parts[0])
        names, inputs = tuple(inputs), _join(parts)
    cells = _matrix(inputs)
    if not cells.shape[1]:
        raise InputError("the reference has no columns")
    shape = np.shape(inputs)[1:] or (1,)
    if cells.dtype.kind in NUMBERS:
        return TableLayout(shape, names)
    columns = cells.T.tolist()
    levels = {at: _common_levels(c) for at, c in enumerate(columns) if _is_categorical(c)}
    return TextLayout(names) if levels and len(columns) == 1 else TableLayout(shape, names, levels)


def _pick(columns: Mapping[str, np.ndarray], names: tuple[str, ...]) -> list[np.ndarray]:
    """The columns in the order of `names`. A lone tensor is a whole matrix, whatever its name."""
    if not columns:
        raise InputError("the input has no columns")
    if not names or len(columns) == 1:
        return list(columns.values())
    folded = {name.casefold(): column for name, column in columns.items()}
    picked = []
    for name in names:
        if (column := columns.get(name, folded.get(name.casefold()))) is None:
            raise InputError(f"column {name!r} of the reference is missing")
        picked.append(column)
    if len(columns) > len(names):
        known = {name.casefold() for name in names}
        extra = next((name for name in columns if name.casefold() not in known), None)
        raise InputError(
            f"column {extra[:80]!r} is not in the reference" if extra else "a column is repeated"
        )
    return picked


def as_array(values: Any) -> np.ndarray:
    """Lists become object arrays, which keep the numbers of a mixed row as numbers."""
    return np.asarray(values, None if hasattr(values, "__array__") else object)


def _matrix(values: np.ndarray) -> np.ndarray:
    values = as_array(values)
    if not values.ndim:
        raise InputError("expected rows of inputs, found a single value")
    return values.reshape(len(values), math.prod(values.shape[1:]))


def _join(columns: list[np.ndarray]) -> np.ndarray:
    parts = [_matrix(column) for column in columns]
    if len(parts) == 1:
        return parts[0]
    if len({len(part) for part in parts}) > 1:
        raise InputError("the columns have different numbers of rows")
    numeric = all(part.dtype.kind in NUMBERS for part in parts)
    return np.concatenate(parts, axis=1, dtype=np.float64 if numeric else object)


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float | np.floating) and math.isnan(cell))


def _number(cell: Any) -> float:
    return math.nan if cell is None or cell == "" else float(cell)


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    if _is_missing(cell):
        return ""
    raise InputError(f"expected text, as in the reference, found {type(cell).__name__}")


def _level(cell: Any) -> int | None:
    """A category's hash, the same for 3, 3.0, "3" and b"3". None if the cell is missing."""
    if not isinstance(cell, str):
        if _is_missing(cell):
            return None
        if isinstance(cell, list | dict | np.ndarray):
            raise InputError("a cell holds a list or an object: rows must be flat and equally long")
        cell = _text(cell) if isinstance(cell, bytes) else str(cell).removesuffix(".0")
    return zlib.crc32(cell.encode(errors="surrogatepass")) if cell else None


def _is_categorical(column: list[Any]) -> bool:
    """Numerals sent as text are numbers, unless they are few enough to be codes."""
    try:
        values = set(map(_number, column))
    except TypeError, ValueError, OverflowError:
        return True
    return len(values) <= MAX_LEVELS and any(isinstance(c, str | bytes) and c for c in column)


def _common_levels(column: list[Any]) -> tuple[int, ...]:
    counts = Counter(level for level in map(_level, column) if level is not None)
    return tuple(level for level, count in counts.most_common(MAX_LEVELS) if count > 1)
