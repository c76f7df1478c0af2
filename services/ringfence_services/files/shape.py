"""The shape of a model's inputs, as a file or a profile gives it."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ringfence.monitor.layout import TextLayout
from ringfence_services.files.blocks import ROLES, Block, is_list
from ringfence_services.files.numbers import count_numbers, holds_lists, split_lists
from ringfence_services.files.problems import Problems, quoted

if TYPE_CHECKING:
    from ringfence.monitor.space import Space

CELLS_EXAMINED = 1_000_000
STRAY_SHARE = 0.02  # of a numeric column's cells, those that may be something else
_ROW_INDEX = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Shape:
    """Text (no width), a list of numbers (no names), or named features."""

    width: int = 0
    names: tuple[str, ...] = ()
    categories: frozenset[int] = frozenset()  # places of the features that are not numbers

    @classmethod
    def of(cls, space: "Space") -> "Shape":
        layout = space.layout
        if isinstance(layout, TextLayout):
            return cls(1, layout.names, frozenset({0})) if layout.names else cls()
        return cls(layout.width, layout.names, frozenset(layout.levels))

    @classmethod
    def infer(cls, block: Block, problems: Problems) -> "Shape":
        if "input" in block.columns:
            if not holds_lists(block.columns["input"]):
                return cls()
            lengths = split_lists(block.columns["input"][:1000])[1]
            return cls(int(np.bincount(lengths[lengths > 0], minlength=2)[1:].argmax()) + 1)
        names = feature_names(block)
        if not names:
            raise problems.error("there is no column `input`, and no other column to be a feature")
        categories = set()
        for place, name in enumerate(names):
            column = block.columns[name][: CELLS_EXAMINED // len(names) + 20]
            if is_list(column) or (str(column[0]).startswith("[") and holds_lists(column)):
                raise problems.error(f"column {quoted(name)} holds lists; name it `input`")
            numbers, others = count_numbers(column)
            if others > numbers or others > max(2, STRAY_SHARE * numbers):
                categories.add(place)
                if numbers > others:
                    problems.note(f"column {quoted(name)} mixes numbers and words: read as words")
        return cls(len(names), tuple(names), frozenset(categories))


def feature_names(block: Block) -> list[str]:
    return [name for name in block.columns if name not in ROLES and not _ROW_INDEX.fullmatch(name)]
