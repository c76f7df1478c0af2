"""Turns a block's cells into a model's inputs, and names the rows that do not fit."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringfence.monitor.layout import LARGEST_VALUE
from ringfence.queries import Inputs
from ringfence_services.files.blocks import Block, as_text, blank, flags, folded, is_list, is_number
from ringfence_services.files.numbers import (
    AmbiguousNumber,
    NumberReader,
    holds_lists,
    split_lists,
)
from ringfence_services.files.problems import Problems, Screen, listed, quoted
from ringfence_services.files.shape import Shape, feature_names


class FeatureReader:
    """Gives Arrow columns, which can be filtered, sorted and spilled; `inputs` finishes the job."""

    def __init__(self, shape: Shape, first: Block, problems: Problems) -> None:
        self.shape = shape
        self._numbers = NumberReader()
        self._numeric = [i for i in range(shape.width) if i not in shape.categories]
        self._sources = _match_columns(shape, first, problems)

    def read(self, block: Block, screen: Screen) -> dict[str, pa.Array]:
        if not self.shape.width:
            text = as_text(block.get("input"))
            screen.reject(blank(text), lambda _: "the input is empty")
            return {"text": text}
        if self._sources:
            return self._read_columns(block, screen)
        return self._read_lists(block.get("input"), screen)

    def inputs(self, table: pa.Table) -> Inputs:
        if not self.shape.width:
            return table["text"].to_numpy()
        columns = {i: table[f"category {i}"].to_numpy() for i in self.shape.categories}
        if self._numeric:
            numbers = table["numbers"]
            whole = numbers.chunk(0) if numbers.num_chunks == 1 else numbers.combine_chunks()
            matrix = whole.flatten().to_numpy().reshape(len(table), -1)
            if not self.shape.names and not columns:
                return matrix
            columns |= dict(zip(self._numeric, matrix.T, strict=True))
        if self.shape.names:
            return {name: columns[i] for i, name in enumerate(self.shape.names)}
        return np.stack([columns[i] for i in range(self.shape.width)], axis=1, dtype=object)

    def _read_columns(self, block: Block, screen: Screen) -> dict[str, pa.Array]:
        by_name = {folded(name): column for name, column in block.columns.items()}
        cells = [
            block.columns.get(name, by_name.get(folded(name), block.get(name)))
            for name in self._sources
        ]
        columns = self._read_cells(cells, screen, lambda i: f"column {quoted(self._sources[i])}")
        empty = np.logical_and.reduce([_missing(column) for column in columns.values()])
        screen.reject(empty, lambda _: "every feature is empty")
        return columns

    def _read_cells(
        self, cells: list[pa.Array], screen: Screen, name: Callable[[int], str]
    ) -> dict[str, pa.Array]:
        result = {f"category {i}": categories(cells[i]) for i in sorted(self.shape.categories)}
        if self._numeric:
            numeric = [cells[i] for i in self._numeric]
            typed = all(map(is_number, numeric))
            # Read together, so that one column's "0,5" explains another's "1.200".
            joined = pa.concat_arrays(
                [c.cast(pa.float64(), safe=False) if typed else as_text(c) for c in numeric]
            )
            result["numbers"] = self._matrix(joined, "F", screen, lambda j: name(self._numeric[j]))
        return result

    def _read_lists(self, column: pa.Array, screen: Screen) -> dict[str, pa.Array]:
        width = self.shape.width
        items, lengths = split_lists(column, words=bool(self.shape.categories))
        misfits = np.not_equal(lengths, width)
        screen.reject(
            misfits,
            lambda row: (
                f"the input has {lengths[row]} values where {width} are expected: "
                + quoted(column[row].as_py())
            ),
        )
        if misfits.any():
            places = (np.cumsum(lengths) - lengths)[screen.good, None] + np.arange(width)
            inner = Screen(screen.lines[screen.good], screen.problems)
            columns = self._read_items(items.take(places.ravel()), inner)
            rows = pa.array(np.cumsum(screen.good) - 1, mask=~screen.good)
            screen.good[screen.good.copy()] = inner.good
            return {name: column.take(rows) for name, column in columns.items()}
        return self._read_items(items, screen)

    def _read_items(self, items: pa.Array, screen: Screen) -> dict[str, pa.Array]:
        def name(i: int) -> str:
            return f"value {i + 1} of the input"

        width = self.shape.width
        if self.shape.categories:
            return self._read_cells([items[i::width] for i in range(width)], screen, name)
        return {"numbers": self._matrix(items, "C", screen, name)}

    def _matrix(
        self, cells: pa.Array, order: str, screen: Screen, name: Callable[[int], str]
    ) -> pa.Array:
        rows, width = len(screen.lines), len(self._numeric)

        def shaped(flat: np.ndarray) -> np.ndarray:
            return flat.reshape(rows, width) if order == "C" else flat.reshape(width, rows).T

        def reject(bad: np.ndarray, complaint: str) -> None:
            def why(row: int) -> str:
                place = int(shaped(bad)[row].argmax())
                index = row * width + place if order == "C" else place * rows + row
                return f"{name(place)} is {quoted(cells[index].as_py())}, {complaint}"

            screen.reject(np.asarray(shaped(bad).any(axis=1)), why)

        try:
            numbers, wrong = self._numbers.read(cells)
        except AmbiguousNumber as doubt:
            row = doubt.index // width if order == "C" else doubt.index % rows
            raise screen.error(
                row,
                f"the comma in {quoted(cells[doubt.index].as_py())} could mark decimals or "
                "thousands; save numbers with a decimal point and no thousands separator",
            ) from None
        if wrong is not None:
            reject(wrong, "which is not a number; leave it empty if it is missing")
        if len(numbers) and not -LARGEST_VALUE <= numbers.min() <= numbers.max() <= LARGEST_VALUE:
            reject(np.abs(numbers) > LARGEST_VALUE, f"which is beyond ±{LARGEST_VALUE:g}")
        return pa.FixedSizeListArray.from_arrays(shaped(numbers).ravel(), width)


def categories(column: pa.Array) -> pa.Array:
    distinct = as_text(column).dictionary_encode()
    words = pc.utf8_normalize(pc.utf8_trim_whitespace(distinct.dictionary), "NFC")
    return pc.if_else(pc.equal(words, ""), None, words).take(distinct.indices)


def _missing(column: pa.Array) -> np.ndarray:
    if is_list(column):
        return np.isnan(column.flatten().to_numpy().reshape(len(column), -1)).all(axis=1)
    return flags(column.is_null())


def _match_columns(shape: Shape, first: Block, problems: Problems) -> list[str]:
    """The file's column for each feature, or none when `input` holds them all."""
    present = feature_names(first)
    if "input" in first.columns:
        column = first.columns["input"]
        if shape.width == len(shape.categories) == 1:
            return ["input"]
        if not shape.width and (is_list(column) or is_number(column)):
            raise problems.error("the inputs are numbers, but the reference holds text")
        if shape.width and not shape.categories and not holds_lists(column):
            raise problems.error(f"the inputs are not lists of {shape.width} numbers")
        return []
    if not shape.width:
        raise problems.error("the reference holds text, but there is no column `input`")
    if not shape.names:
        if len(present) != shape.width:
            raise problems.error(
                f"the reference has {shape.width} unnamed features, but there is no column "
                f"`input` and there are {len(present)} other columns: {listed(present)}"
            )
        return present
    known = {folded(name) for name in first.columns}
    if absent := [name for name in shape.names if folded(name) not in known]:
        raise problems.error(f"these columns of the reference are missing: {listed(absent)}")
    return list(shape.names)
