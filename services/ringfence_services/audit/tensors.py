"""Rows to and from the JSON tensors of Open Inference Protocol V2."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from ringfence.queries import Inputs


class Tensor(msgspec.Struct):
    name: str
    datatype: str = "FP32"
    shape: list[int] = []
    data: list[Any] = []

    def array(self, rows: int) -> np.ndarray:
        """One row a query. Raises ValueError if the data do not divide that way."""
        kind = np.float64 if self.datatype.startswith(("FP", "BF")) else object
        return np.array(self.data, kind).reshape(rows, -1)


def as_rows(inputs: Inputs) -> tuple[np.ndarray, tuple[str, ...]]:
    """A numeric matrix, a mixed one or a vector of texts, and the names of its columns."""
    names: tuple[str, ...] = ()
    if isinstance(inputs, Mapping):
        mixed = any(column.dtype == object for column in inputs.values())
        names = tuple(inputs)
        inputs = np.stack(list(inputs.values()), axis=1, dtype=object if mixed else None)
    rows = inputs.reshape(len(inputs), -1)
    return (rows[:, 0] if rows.dtype == object and rows.shape[1] == 1 else rows), names


class Signature:
    """Lays rows out as the model's metadata asks, or else as MLServer would expect them."""

    def __init__(self, declared: Sequence[Tensor], columns: Sequence[str], name: str = "") -> None:
        self._declared = {tensor.name: tensor for tensor in declared}
        self._columns = columns or list(self._declared)
        self._name = name or next(iter(self._declared), "input")

    def request(self, rows: np.ndarray) -> dict[str, Any]:
        by_column = len(self._declared) > 1 or (rows.dtype == object and not self._declared)
        if by_column and rows.ndim == 2 and len(self._columns) == rows.shape[1]:
            inputs = [self._tensor(name, rows[:, at]) for at, name in enumerate(self._columns)]
            return {"inputs": inputs, "parameters": {"content_type": "pd"}}
        return {"inputs": [self._tensor(self._name, rows)]}

    def _tensor(self, name: str, values: np.ndarray) -> dict[str, Any]:
        cells, shape = values.ravel().tolist(), list(values.shape)
        text = values.dtype == object and any(c is None or isinstance(c, str) for c in cells)
        datatype = "BYTES" if text else "FP32"
        if declared := self._declared.get(name):
            datatype = declared.datatype
            if declared.shape and math.prod(declared.shape[1:]) * len(values) == values.size:
                shape = [len(values), *declared.shape[1:]]
        if "INT" in datatype and values.dtype.kind not in "iu":
            cells = np.nan_to_num(np.array(cells, np.float64)).round().astype(np.int64).tolist()
        tensor = {"name": name, "datatype": datatype, "shape": shape, "data": cells}
        if datatype == "BYTES":
            texts = ["" if cell is None else str(cell) for cell in cells]
            tensor |= {"data": texts, "parameters": {"content_type": "str"}}
        return tensor
