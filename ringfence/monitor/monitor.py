"""Keeps a sketch for each account and says what any set of accounts has learned."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ringfence.monitor.sketch import Sketch
from ringfence.monitor.space import Space
from ringfence.queries import Queries
from ringfence_schemas import codec

_FORMAT = ("monitor", 1)
TAU = 0.3


class Knowledge(NamedTuple):
    knowledge: float
    equivalent: float
    rows: int


class Monitor:
    def __init__(self, space: Space) -> None:
        self.space = space
        self._rows: dict[str, bytearray] = {}

    def observe(self, queries: Queries) -> None:
        table = np.column_stack([queries.coords, queries.noise, queries.off_support])
        for account, row in zip(queries.account, table.astype(np.float32), strict=True):
            self._rows.setdefault(account, bytearray()).extend(row.data.cast("B"))

    def measure(self, accounts: Iterable[str] | None, plan: float) -> Knowledge:
        data = b"".join(
            self._rows.get(a, b"") for a in (self._rows if accounts is None else accounts)
        )
        table = np.frombuffer(data, np.float32).reshape(-1, self.space.width + 2)
        weights = TAU / np.hypot(TAU, table[:, -2:-1])
        sketch = Sketch.of(
            self.space.features.map(table[:, :-2]) * weights, int(table[:, -1].sum())
        )
        spectrum, matrix = self.space.features.spectrum, sketch.matrix()
        grid = np.geomspace(1e-6, 1e9, 400)
        curve = 1 - (spectrum / (1 + grid[:, None] * spectrum)).sum(1) / spectrum.sum()

        def explained(a: float) -> float:
            left = np.linalg.inv(np.eye(len(matrix)) + a * matrix).diagonal()
            return float(1 - left @ spectrum / spectrum.sum())

        a = float(np.interp(0.5, curve, grid)) / plan
        equivalent = float(np.interp(explained(a), curve, grid, left=0)) / a + sketch.off_support
        return Knowledge(explained(1), min(equivalent, sketch.rows), sketch.rows)

    def forget(self, account: str) -> None:
        self._rows.pop(account, None)

    def snapshot(self) -> bytes:
        return codec.pack(*_FORMAT, self._rows)

    @classmethod
    def restore(cls, space: Space, data: bytes) -> "Monitor":
        monitor = cls(space)
        monitor._rows = codec.unpack(*_FORMAT, data, dict[str, bytearray])
        return monitor
