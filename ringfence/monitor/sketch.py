"""J = Σ wφφᵀ over a set of answers: all that knowledge depends on."""

from collections.abc import Iterable
from functools import cache

import msgspec
import numpy as np

from ringfence_schemas import codec

_FORMAT = ("sketch", 1)
_CHUNK = 4_096  # loose rows that a long sum holds at a time


class Sketch(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """Additive: the sketch of a coalition is the sum of its members'.

    J is the Gram matrix of `loose`, until that has more rows than columns. From then on `loose`
    is empty and `packed` is J's upper triangle.
    """

    rows: int
    off_support: int
    loose: np.ndarray  # float32 rows of sqrt(w)·φ
    packed: np.ndarray | None = None

    @classmethod
    def of(cls, weighted: np.ndarray, off_support: int = 0) -> Sketch:
        sketch = cls(len(weighted), off_support, weighted)
        return sketch if len(weighted) <= weighted.shape[1] else sketch.folded()

    @classmethod
    def total(cls, sketches: Iterable[Sketch]) -> Sketch:
        """The sum of one or more sketches, in linear time and constant memory."""
        rows = off_support = waiting = 0
        loose: list[np.ndarray] = []
        packed = None
        for sketch in sketches:
            rows += sketch.rows
            off_support += sketch.off_support
            waiting += len(sketch.loose)
            loose.append(sketch.loose)
            if sketch.packed is not None:
                packed = sketch.packed if packed is None else packed + sketch.packed
            if waiting > _CHUNK:
                part = cls(0, 0, np.concatenate(loose), packed).folded()
                waiting, loose, packed = 0, [part.loose], part.packed
        total = cls(rows, off_support, np.concatenate(loose), packed)
        return total if packed is None and waiting <= total.loose.shape[1] else total.folded()

    def __add__(self, other: Sketch) -> Sketch:
        return Sketch.total((self, other))

    def folded(self) -> Sketch:
        """The same J, without its separate rows."""
        loose = self.loose.astype(np.float64)
        packed = (loose.T @ loose)[_upper(loose.shape[1])]
        if self.packed is not None:
            packed += self.packed
        return Sketch(self.rows, self.off_support, self.loose[:0].copy(), packed)

    def matrix(self) -> np.ndarray:
        packed = self.folded().packed if self.packed is None else self.packed
        upper = _upper(self.loose.shape[1])
        matrix = np.empty(upper.shape)
        matrix[upper] = matrix.T[upper] = packed
        return matrix

    def last_column(self) -> np.ndarray:
        """Of J. When the last feature is 1, this is Σ wφ, and it ends with Σ w."""
        if self.packed is None:
            loose = self.loose.astype(np.float64)
            return loose[:, -1] @ loose
        return self.packed[np.arange(self.loose.shape[1], 0, -1).cumsum() - 1]

    def known(self, basis: np.ndarray | None, gain: float) -> np.ndarray:
        """I − (I + gain·J)⁻¹ for the features φ·`basis`, in a form that is exact when tiny.

        With no `basis`, the features are all of φ but its last.
        """
        if self.packed is None:  # the same, from a matrix of rows x rows
            rows = self.loose[:, :-1].astype(np.float64) if basis is None else self.loose @ basis
            return rows.T @ np.linalg.solve(rows @ rows.T + np.eye(len(rows)) / gain, rows)
        gram = self.matrix()[:-1, :-1] if basis is None else basis.T @ self.matrix() @ basis
        return np.linalg.solve(gram + np.eye(len(gram)) / gain, gram)

    def to_bytes(self) -> bytes:
        return codec.pack(*_FORMAT, self)

    @classmethod
    def from_bytes(cls, data: bytes) -> Sketch:
        return codec.unpack(*_FORMAT, data, cls)


@cache
def _upper(size: int) -> np.ndarray:
    return np.tri(size, dtype=bool).T.copy()
