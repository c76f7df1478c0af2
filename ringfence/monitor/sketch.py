"""J = Σ wφφᵀ over a set of answers: all that the Monitor keeps of them."""

import msgspec
import numpy as np

from ringfence_schemas import codec

_FORMAT = ("sketch", 1)


class Sketch(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """Additive: the sketch of a coalition is the sum of its members'.

    J is the Gram matrix of `loose` plus the symmetric matrix whose upper triangle is `packed`.
    """

    rows: int
    off_support: int
    loose: np.ndarray  # rows of sqrt(w)·φ, for as long as they are smaller than the triangle
    packed: np.ndarray | None = None

    @classmethod
    def of(cls, weighted: np.ndarray, off_support: int = 0) -> "Sketch":
        return cls(len(weighted), off_support, weighted)._compact()

    def __add__(self, other: "Sketch") -> "Sketch":
        triangles = [s.packed for s in (self, other) if s.packed is not None]
        return Sketch(
            self.rows + other.rows,
            self.off_support + other.off_support,
            np.concatenate([self.loose, other.loose]),
            np.sum(triangles, axis=0) if triangles else None,
        )._compact()

    def matrix(self) -> np.ndarray:
        loose = self.loose.astype(np.float64)
        matrix = loose.T @ loose
        if self.packed is not None:
            upper = np.zeros_like(matrix)
            upper[_upper(len(matrix))] = self.packed
            matrix += upper + np.triu(upper, 1).T
        return matrix

    def _compact(self) -> "Sketch":
        count, size = self.loose.shape
        if count <= (size if self.packed is None else 0):
            return self
        return Sketch(
            self.rows, self.off_support, self.loose[:0].copy(), self.matrix()[_upper(size)]
        )

    def to_bytes(self) -> bytes:
        return codec.pack(*_FORMAT, self)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Sketch":
        return codec.unpack(*_FORMAT, data, cls)


def _upper(size: int) -> np.ndarray:
    return np.tri(size, dtype=bool).T
