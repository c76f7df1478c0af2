"""Turns a block's cells into a model's inputs, and names the rows that do not fit."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringfence.queries import Inputs
from ringfence_services.files.blocks import Block, as_text, blank, folded, is_list, is_number
from ringfence_services.files.layout import Layout, feature_names
from ringfence_services.files.numbers import (
    AmbiguousNumber,
    NumberReader,
    holds_lists,
    split_lists,
)
from ringfence_services.files.problems import Problems, Screen, listed, quoted

LARGEST = 1e18


class FeatureReader:
    """Gives Arrow columns, which can be filtered, sorted and spilled; `inputs` finishes the job."""

    def __init__(self, layout: Layout, first: Block, problems: Problems) -> None:
        self.layout = layout
        self._numbers = NumberReader()
        self._numeric = [i for i in range(layout.width) if i not in layout.categories]
        self._sources = _match_columns(layout, first, problems)

    def read(self, block: Block, screen: Screen) -> dict[str, pa.Array]:
        if not self.layout.width:
            text = as_text(block.get("input"))
            screen.reject(blank(text), lambda _: "the input is empty")
            return {"text": text}
        if self._sources:
            return self._read_columns(block, screen)
        return self._read_lists(block.get("input"), screen)

    def inputs(self, table: pa.Table) -> Inputs:
        if not self.layout.width:
            return table["text"].to_numpy()
        columns = {i: table[f"category {i}"].to_numpy() for i in self.layout.categories}
        if self._numeric:
            numbers = table["numbers"]
            whole = numbers.chunk(0) if numbers.num_chunks == 1 else numbers.combine_chunks()
            matrix = whole.flatten().to_numpy().reshape(len(table), -1)
            if not self.layout.names and not columns:
                return matrix
            columns |= dict(zip(self._numeric, matrix.T, strict=True))
        if self.layout.names:
            return {name: columns[i] for i, name in enumerate(self.layout.names)}
        return np.stack([columns[i] for i in range(self.layout.width)], axis=1, dtype=object)

    def _read_columns(self, block: Block, screen: Screen) -> dict[str, pa.Array]:
        by_name = {folded(name): column for name, column in block.columns.items()}
        cells = [
            block.columns.get(name, by_name.get(folded(name), block.get(name)))
            for name in self._sources
        ]
        return self._read_cells(cells, screen, lambda i: f"column {quoted(self._sources[i])}")

    def _read_cells(
        self, cells: list[pa.Array], screen: Screen, name: Callable[[int], str]
    ) -> dict[str, pa.Array]:
        result = {f"category {i}": categories(cells[i]) for i in sorted(self.layout.categories)}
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
        width = self.layout.width
        items, lengths = split_lists(column, words=bool(self.layout.categories))
        screen.reject(
            lengths != width,
            lambda row: (
                f"the input has {lengths[row]} values where {width} are expected: "
                + quoted(column[row].as_py())
            ),
        )
        if (lengths != width).any():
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

        width = self.layout.width
        if self.layout.categories:
            return self._read_cells([items[i::width] for i in range(width)], screen, name)
        return {"numbers": self._matrix(items, "C", screen, name)}

    def _matrix(
        self, cells: pa.Array, order: str, screen: Screen, name: Callable[[int], str]
    ) -> pa.Array:
        shape = len(screen.lines), len(self._numeric)

        def shaped(flat: np.ndarray) -> np.ndarray:
            return flat.reshape(shape) if order == "C" else flat.reshape(shape[::-1]).T

        def reject(bad: np.ndarray, complaint: str) -> None:
            def why(row: int) -> str:
                place = int(shaped(bad)[row].argmax())
                index = row * shape[1] + place if order == "C" else place * shape[0] + row
                return f"{name(place)} is {quoted(cells[index].as_py())}, {complaint}"

            screen.reject(shaped(bad).any(axis=1), why)

        try:
            numbers, wrong = self._numbers.read(cells)
        except AmbiguousNumber as doubt:
            row = doubt.index // shape[1] if order == "C" else doubt.index % shape[0]
            raise screen.error(
                row,
                f"the comma in {quoted(cells[doubt.index].as_py())} could mark decimals or "
                "thousands; save numbers with a decimal point and no thousands separator",
            ) from None
        if wrong is not None:
            reject(wrong, "which is not a number; leave it empty if it is missing")
        if len(numbers) and not -LARGEST <= numbers.min() <= numbers.max() <= LARGEST:
            reject(np.abs(numbers) > LARGEST, f"which is beyond ±{LARGEST:g}")
        return pa.FixedSizeListArray.from_arrays(shaped(numbers).ravel(), shape[1])


def categories(column: pa.Array) -> pa.Array:
    distinct = as_text(column).dictionary_encode()
    words = pc.utf8_normalize(pc.utf8_trim_whitespace(distinct.dictionary), "NFC")
    return pc.if_else(pc.equal(words, ""), None, words).take(distinct.indices)


def _match_columns(layout: Layout, first: Block, problems: Problems) -> list[str]:
    """The file's column for each feature, or none when `input` holds them all."""
    present = feature_names(first)
    if "input" in first.columns:
        column = first.columns["input"]
        if not layout.width and (is_list(column) or is_number(column)):
            raise problems.error("the inputs are numbers, but the reference holds text")
        if layout.width and not layout.categories and not holds_lists(column):
            raise problems.error(f"the inputs are not lists of {layout.width} numbers")
        return []
    if not layout.width:
        raise problems.error("the reference holds text, but there is no column `input`")
    if not layout.names:
        if len(present) != layout.width:
            raise problems.error(
                f"the reference has {layout.width} unnamed features, but there is no column "
                f"`input` and there are {len(present)} other columns: {listed(present)}"
            )
        return present
    known = {folded(name) for name in first.columns}
    if absent := [name for name in layout.names if folded(name) not in known]:
        raise problems.error(f"these columns of the reference are missing: {listed(absent)}")
    return list(layout.names)
