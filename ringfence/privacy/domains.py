"""The bounded sets that outputs are clipped into before noise, and projected onto after it.

Inside a domain one unit is the output's range. Arrays have the output's numbers on the last axis.
"""

import math
from typing import Protocol

import numpy as np

from ringfence.privacy.outputs import OutputSpec


class Domain(Protocol):
    def clip(self, raw: np.ndarray) -> np.ndarray:
        """Map any finite numbers into the domain."""

    def publish(self, noisy: np.ndarray) -> np.ndarray:
        """The nearest valid output, on the grid."""

    def complaint(self, raw: np.ndarray) -> str:
        """Why clipping would turn these finite numbers into a wrong answer, if it would."""

    def centre(self, width: int) -> np.ndarray:
        """The fixed vector that stands in for a failure."""

    def diameter(self, width: int) -> float: ...


def softmax(logits: np.ndarray) -> np.ndarray:
    """A lone logit belongs to the positive class."""
    if logits.shape[-1] == 1:
        return 0.5 + 0.5 * np.tanh(logits / 2)
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def onto_simplex(scores: np.ndarray) -> np.ndarray:
    """Euclidean projection (Held, Wolfe and Crowder 1974); a lone score goes onto [0, 1]."""
    width = scores.shape[-1]
    if width == 1:
        return np.minimum(np.maximum(scores, 0), 1)
    excess = np.sort(scores)[..., ::-1].cumsum(axis=-1) - 1
    return np.maximum(scores - (excess / np.arange(1, width + 1)).max(axis=-1, keepdims=True), 0)


class Scores:
    """Probabilities, or logits taken through softmax. Either way it publishes probabilities."""

    def __init__(self, grid: float, *, logits: bool) -> None:
        self._steps = round(1 / grid)
        self._logits = logits

    def clip(self, raw: np.ndarray) -> np.ndarray:
        if self._logits:
            return softmax(raw)
        bounded = np.minimum(np.maximum(raw, 1e-300), 1)
        return bounded if raw.shape[-1] == 1 else bounded / bounded.sum(axis=-1, keepdims=True)

    def publish(self, noisy: np.ndarray) -> np.ndarray:
        # Rounding the running total keeps the sum at exactly one, however many classes there are.
        totals = np.rint(onto_simplex(noisy).cumsum(axis=-1) * self._steps)
        totals[..., 1:] -= totals[..., :-1].copy()
        return totals / self._steps

    def as_logits(self, published: np.ndarray) -> np.ndarray:
        floor = 0.1 / self._steps
        logits = np.log(np.maximum(published, floor))
        if published.shape[-1] == 1:
            logits -= np.log(np.maximum(1 - published, floor))
        return logits.round(4)

    def complaint(self, raw: np.ndarray) -> str:
        if self._logits:
            return ""
        if raw.min() < -0.001 or raw.max() > 1.001:
            return "is outside 0..1; declare it as logits or value:LOW..HIGH"
        if raw.shape[-1] > 1 and np.abs(raw.sum(axis=-1) - 1).max() > 0.05:
            return "does not sum to 1; declare independent scores as value:0..1"
        return ""

    def centre(self, width: int) -> np.ndarray:
        return np.full(width, 1 / max(width, 2))

    def diameter(self, width: int) -> float:
        return math.sqrt(2)


class Box:
    """Numbers that each lie in one declared range."""

    def __init__(self, grid: float, low: float, high: float) -> None:
        self._low, self._high, self._span = low, high, high - low
        self._decimals = _decimals(grid * self._span)

    def clip(self, raw: np.ndarray) -> np.ndarray:
        return (raw.clip(self._low, self._high) - self._low) / self._span

    def publish(self, noisy: np.ndarray) -> np.ndarray:
        return (self._low + noisy * self._span).round(self._decimals).clip(self._low, self._high)

    def complaint(self, raw: np.ndarray) -> str:
        return ""

    def centre(self, width: int) -> np.ndarray:
        return np.full(width, 0.5)

    def diameter(self, width: int) -> float:
        return math.sqrt(width)


class Ball:
    """Embeddings. Noise of 0.01 moves one by 1% of the ball's diameter, whatever its width."""

    def __init__(self, grid: float, radius: float | None) -> None:
        self._grid, self._radius, self._unit_length = grid, radius or 1.0, radius is None

    def clip(self, raw: np.ndarray) -> np.ndarray:
        return raw / np.maximum(_lengths(raw), self._radius) * (self.diameter(raw.shape[-1]) / 2)

    def publish(self, noisy: np.ndarray) -> np.ndarray:
        radius = self.diameter(noisy.shape[-1]) / 2
        inside = noisy / np.maximum(_lengths(noisy), 1e-30 if self._unit_length else radius)
        return (inside * self._radius).round(_decimals(self._grid * self._radius / radius))

    def complaint(self, raw: np.ndarray) -> str:
        if self._unit_length and np.abs(_lengths(raw) - 1).max() > 0.02:
            return "does not have length 1; declare embedding:norm=LONGEST or embedding:LOW..HIGH"
        return ""

    def centre(self, width: int) -> np.ndarray:
        return np.zeros(width)

    def diameter(self, width: int) -> float:
        return math.sqrt(width)


def domain_of(spec: OutputSpec, grid: float) -> Domain:
    if spec.range:
        return Box(grid, *spec.range)
    if spec.kind == "embedding":
        return Ball(grid, spec.norm)
    return Scores(grid, logits=spec.kind == "logits")


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors))[..., None]


def _decimals(step: float) -> int:
    return math.ceil(-math.log10(step) - 1e-9)
