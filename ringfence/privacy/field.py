"""A secret, smooth function of the input, which near-copies of a query cannot average away."""

import math

import numpy as np

from ringfence.keys import Key
from ringfence.privacy.noise import keyed_normals

_WAVES = 48
_LENGTH_SCALE = 0.6  # in typical distances between unrelated rows
_MOST_COLUMNS = 4_096  # wider outputs repeat the field
_SWING = 0.4  # the length varies, so that a caller cannot guess the field and subtract it
_RAMP = np.linspace(0.8, 1.4, 13)  # strangeness over which the field grows


class Field:
    """Random Fourier features give a direction, and the length stays away from zero.

    A plain Gaussian field would nearly vanish for a large share of queries.
    """

    def __init__(self, key: Key, name: str, unit: float, size: float, strange_size: float) -> None:
        self._secret = key.derive(f"field:{name}")
        self._frequency = 1 / (_LENGTH_SCALE * unit)
        self._sizes = (
            size + max(strange_size - size, 0) * np.sin(np.linspace(0, np.pi / 2, 13)) ** 2
        )
        self._phases = 100 * keyed_normals(self._secret + b"phases", _WAVES)
        self._waves = np.empty((0, _WAVES))
        self._mixing = np.empty((_WAVES, 0))
        self._layout = (0, False)

    def at(
        self, coords: np.ndarray, strangeness: np.ndarray, columns: int, *, centred: bool
    ) -> np.ndarray:
        """One shift a row. `centred` shifts sum to zero, so they survive renormalising."""
        if len(self._waves) != coords.shape[1]:
            self._waves = self._draw(b"waves", coords.shape[1]) * self._frequency
            self._waves[-1] = 0  # jitter raises the residual norm, and must not move the field
        if self._layout != (columns, centred):
            self._mixing, self._layout = self._mix(columns, centred), (columns, centred)
        values = np.cos(coords @ self._waves + self._phases) @ self._mixing
        direction = values[:, 1:]
        length = np.interp(strangeness, _RAMP, self._sizes) * (1 + _SWING * np.sin(values[:, 0]))
        # Of many classes the most shifted one decides the damage, so each gets less.
        spread = columns / math.log2(columns) if centred else columns
        length *= np.sqrt(spread / (np.vecdot(direction, direction) + 1e-30))
        return direction * length[:, None]

    def _mix(self, columns: int, centred: bool) -> np.ndarray:
        drawn = self._draw(b"mixing", 1 + min(columns, _MOST_COLUMNS)) * math.sqrt(8 / _WAVES)
        directions = drawn[1:][np.arange(columns) % _MOST_COLUMNS]
        return np.vstack([drawn[:1], directions - centred * directions.mean(axis=0)]).T

    def _draw(self, purpose: bytes, rows: int) -> np.ndarray:
        return keyed_normals(self._secret + purpose, rows * _WAVES).reshape(rows, _WAVES)
