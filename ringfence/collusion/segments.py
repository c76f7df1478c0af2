"""The inputs between which a ring searches, and the rows that lie between them.

A search's first midpoints are as far from their ends as strangers are. Its later steps are short,
and they point at the ends, which a ring uses again for other searches.
"""

import numpy as np

from ringfence.monitor.geometry import squared_distances

ENDS = 256
NEAREST = 64  # ends, one of which must be a row's own
AHEAD = 16  # rows that a step points at best
LEAST_LENGTH = 0.05  # squared, where that of unrelated rows is 1
MARGIN = 0.05  # of a segment at either end, where an honest copy of the end may lie


class Segments:
    def __init__(self, dims: int) -> None:
        self._ends = np.zeros((0, dims), np.float32)
        self._lengths = np.zeros((0, 0), np.float32)  # squared, of each pair

    def __len__(self) -> int:
        return len(self._ends)

    def learn(self, point: np.ndarray, step: np.ndarray, recent: np.ndarray, limit: float) -> bool:
        """Keep the ends of the longest segment of `recent` points that `point` steps along."""
        if len(self) and self.squares(point[None])[0] < limit:
            return False
        recent = np.concatenate([self._ends, recent])
        offsets = recent - point
        squares = np.vecdot(offsets, offsets)
        ahead = ((offsets @ step) ** 2 / (squares + LEAST_LENGTH / 10)).argsort()[-AHEAD:]
        lengths = squared_distances(recent[ahead], recent[ahead])
        lengths *= _off(squares[ahead, None], squares[ahead], lengths) < limit
        if not lengths.any():
            return False
        ends = recent[ahead[list(divmod(lengths.argmax(), len(ahead)))]]
        others = ~(self._ends[:, None] == ends).all(2).any(1)
        self._ends = np.concatenate([self._ends[others], ends])[-ENDS:]
        self._lengths = squared_distances(self._ends, self._ends)
        return True

    def squares(self, points: np.ndarray) -> np.ndarray:
        """Each point's squared distance from the nearest segment."""
        squares = squared_distances(points, self._ends)
        nearest = squares.argsort()[:, :NEAREST]
        near = np.take_along_axis(squares, nearest, 1)[..., None]
        return _off(near, squares[:, None], self._lengths[nearest]).min((1, 2))


def _off(one: np.ndarray, other: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """From squared distances to two ends, that to the inner part of their segment, or infinity."""
    share = (one - other + lengths) / (2 * lengths + 1e-6)
    inner = (np.abs(share - 0.5) < 0.5 - MARGIN) & (lengths > LEAST_LENGTH)
    return np.where(inner, np.abs(one - share**2 * lengths), np.inf)
