"""The shape of a model's inputs, as a file or a profile gives it."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ringfence.monitor.layout import MAX_LEVELS, TableLayout, TextLayout
from ringfence.monitor.space import Space
from ringfence_services.files.blocks import ROLES, Block, as_text, is_list, is_number
from ringfence_services.files.numbers import (
    count_numbers,
    dressed_numbers,
    holds_lists,
    split_lists,
)
from ringfence_services.files.problems import Problems, quoted

ROWS_EXAMINED = 10_000
STRAY_SHARE = 0.02  # of a numeric column's cells, those that may be something else
_ROW_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Shape:
    """Text (no width), a list of numbers (no names), or named features."""

    width: int = 0
    names: tuple[str, ...] = ()
    categories: frozenset[int] = frozenset()  # places of the features that are not numbers

    @classmethod
    def of(cls, space: Space) -> Shape:
        return cls.of_layout(space.layout)

    @classmethod
    def of_layout(cls, layout: TextLayout | TableLayout) -> Shape:
        if isinstance(layout, TextLayout):
            return cls(1, layout.names, frozenset({0})) if layout.names else cls()
        return cls(layout.width, layout.names, frozenset(layout.levels))

    @classmethod
    def infer(cls, block: Block, problems: Problems) -> Shape:
        if "input" in block.columns:
            return cls._of_input(block.columns["input"][:ROWS_EXAMINED], problems)
        names = feature_names(block)
        if not names:
            raise problems.error("there is no column `input`, and no other column to be a feature")
        columns = {name: block.columns[name][:ROWS_EXAMINED] for name in names}
        for name, column in columns.items():
            if is_list(column) or (str(column[0]).startswith("[") and holds_lists(column)):
                raise problems.error(f"column {quoted(name)} holds lists; name it `input`")
        return cls(len(names), tuple(names), _find_categories(columns, problems))

    @classmethod
    def _of_input(cls, column: pa.Array, problems: Problems) -> Shape:
        words = not holds_lists(column)
        items, lengths = split_lists(column, words=words)
        if words and 2 * np.count_nonzero(lengths) <= len(lengths):
            return cls()
        width = int(np.bincount(lengths, minlength=2)[1:].argmax()) + 1
        if is_number(items) or not (words or is_list(column)):
            return cls(width)
        starts = (np.cumsum(lengths) - lengths)[lengths == width]
        columns = {f"input {i + 1}": items.take(starts + i) for i in range(width)}
        return cls(width, (), _find_categories(columns, problems))


def _find_categories(columns: Mapping[str, pa.Array], problems: Problems) -> frozenset[int]:
    places = set()
    for place, (name, column) in enumerate(columns.items()):
        numbers, others = count_numbers(column)
        if others > numbers or others > max(2, STRAY_SHARE * numbers):
            places.add(place)
            if len(dressed := dressed_numbers(column)) > MAX_LEVELS:
                raise problems.error(
                    f"column {quoted(name)} holds cells like {quoted(dressed[0])}; "
                    "save them as the plain numbers that the model gets"
                )
            if numbers > others:
                problems.note(f"column {quoted(name)} mixes numbers and words: read as words")
        if len(columns) > 1 and _names_rows(column, words=place in places):
            problems.note(f"column {quoted(name)} looks like an id or a time; if so, leave it out")
    return frozenset(places)


def _names_rows(column: pa.Array, *, words: bool) -> bool:
    """Words that never repeat tell nothing, and a count puts all later rows off-support."""
    if len(column) <= MAX_LEVELS:
        return False
    if words:
        return len(as_text(column).unique()) == len(column)
    with suppress(pa.ArrowException):
        return bool((np.diff(column.cast(pa.int64()).to_numpy(zero_copy_only=False)) > 0).all())
    return False


def feature_names(block: Block) -> list[str]:
    return [name for name in block.columns if name not in ROLES and not _ROW_INDEX.fullmatch(name)]
