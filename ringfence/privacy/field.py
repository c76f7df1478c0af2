"""A secret, smooth function of the input, which near-copies of a query cannot average away."""

import math

import numpy as np

from ringfence.keys import Key
from ringfence.privacy.noise import keyed_normals

REMOTE = 1.25  # strangeness from which an input is treated as a probe in full

_WAVES = 48
_LENGTH_SCALE = 0.4  # in typical distances between unrelated rows
_MOST_COLUMNS = 4_096  # wider outputs repeat the field
_SWING = 0.4  # the length varies, so that a caller cannot guess the field and subtract it


def remoteness(strangeness: np.ndarray) -> np.ndarray | None:
    """A column that rises smoothly from 0 at the support's edge to 1, or None if it is all 0."""
    if strangeness.max() <= 1:
        return None
    along = ((strangeness[:, None] - 1) / (REMOTE - 1)).clip(0, 1)
    return along**2 * (3 - 2 * along)


class Field:
    """A small shift everywhere, and a large one off the support.

    The two are unrelated. Otherwise a strange copy of a query would show its small shift enlarged.
    """

    def __init__(self, key: Key, name: str, unit: float, size: float, remote_size: float) -> None:
        self._usual = _Waves(key.derive(f"field:{name}"), unit, size)
        self._remote = _Waves(key.derive(f"remote field:{name}"), unit, remote_size)

    def at(
        self, coords: np.ndarray, remote: np.ndarray | None, columns: int, *, centred: bool
    ) -> np.ndarray:
        """One shift a row. `centred` shifts sum to zero, so they survive renormalising."""
        shift = self._usual.at(coords, columns, centred)
        if remote is not None:
            shift += remote * self._remote.at(coords, columns, centred)
        return shift


class _Waves:
    """Random Fourier features give a direction, and the length stays away from zero.

    A plain Gaussian field would nearly vanish for a large share of queries.
    """

    def __init__(self, secret: bytes, unit: float, size: float) -> None:
        self._secret, self._unit, self._size = secret, unit, size
        self._phases = 100 * self._draw(b"phases", 1)
        self._layout = (0, 0, False)

    def at(self, coords: np.ndarray, columns: int, centred: bool) -> np.ndarray:
        if self._layout != (layout := (coords.shape[1], columns, centred)):
            self._lay_out(*layout)
        values = np.cos(coords @ self._waves + self._phases) @ self._mixing
        direction = values[:, 1:]
        length = self._length + self._swing * np.sin(values[:, 0])
        return direction * (length / np.sqrt(np.vecdot(direction, direction) + 1e-30))[:, None]

    def _lay_out(self, width: int, columns: int, centred: bool) -> None:
        self._waves = self._draw(b"waves", width) / np.float32(_LENGTH_SCALE * self._unit)
        self._waves[-1] = 0  # jitter raises the residual norm, and must not move the field
        drawn = self._draw(b"mixing", 1 + min(columns, _MOST_COLUMNS)) * math.sqrt(8 / _WAVES)
        directions = drawn[1:][np.arange(columns) % _MOST_COLUMNS]
        self._mixing = np.vstack([drawn[:1], directions - centred * directions.mean(axis=0)]).T
        # Of many classes the most shifted one decides the damage, so each gets less.
        self._length = self._size * math.sqrt(columns / math.log2(columns) if centred else columns)
        self._swing = _SWING * self._length
        self._layout = width, columns, centred

    def _draw(self, purpose: bytes, rows: int) -> np.ndarray:
        drawn = keyed_normals(self._secret + purpose, rows * _WAVES)
        return drawn.reshape(rows, _WAVES).astype(np.float32)
