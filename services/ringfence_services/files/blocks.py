"""A run of a file's rows, before any meaning is given to them."""

import json
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ringfence_services.files.arrow_start import start_arrow

start_arrow()

BLOCK_BYTES = 8 << 20
MAX_LINE_BYTES = 64 << 20

SIGNALS = ("ip", "user_agent", "org")
ROLES = ("ts", "account", "input", "label", *SIGNALS)


@lru_cache(maxsize=1 << 16)
def folded(name: str) -> str:
    """A column's name without the differences that exports introduce."""
    return re.sub(r"[\s-]+", "_", name.strip().casefold())


class Block(NamedTuple):
    columns: Mapping[str, pa.Array]
    lines: np.ndarray  # where each row starts in the file, from 1

    def get(self, name: str) -> pa.Array:
        """A column, all null if this block lacks it."""
        found = self.columns.get(name)
        return pa.nulls(len(self.lines)) if found is None else found


def is_list(column: pa.Array) -> bool:
    return pa.types.is_nested(column.type) and hasattr(column.type, "value_type")


def is_number(column: pa.Array) -> bool:
    kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    return any(kind(column.type) for kind in kinds)


def flags(mask: pa.Array) -> np.ndarray:
    """A boolean column as numpy, with null as false."""
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def as_text(column: pa.Array) -> pa.Array:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return spelled(column.to_pylist())


def spelled(values: Sequence[Any]) -> pa.Array:
    """Python values as the text that a CSV cell would hold."""

    def spell(value: Any) -> bytes | None:
        if value is None:
            return None
        if isinstance(value, list | dict | bool):
            value = json.dumps(value, default=str)
        text = value.hex() if isinstance(value, bytes) else str(value)
        return text.encode(errors="backslashreplace")

    return pa.array([spell(value) for value in values], pa.string())


def blank(text: pa.Array) -> np.ndarray:
    return ~flags(pc.not_equal(pc.utf8_trim_whitespace(text), ""))
