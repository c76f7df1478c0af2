"""The models that a thief fits to points and the scores they were given."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_BATCH = 128
_HIDDEN = 96
_STEPS = 700


@dataclass(frozen=True)
class Copy:
    """A softmax network with ReLU between its layers, each a (weights, bias) pair."""

    layers: list[tuple[np.ndarray, np.ndarray]]

    def scores(self, points: np.ndarray) -> np.ndarray:
        return _softmax(self._forward(points)[-1])

    def slope(self, points: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """The gradient of the log of each class's score at its point."""
        values = self._forward(points)
        error = -_softmax(values[-1])
        error[np.arange(len(points)), classes] += 1
        return self._backward(values, error)[0] @ self.layers[0][0].T

    def gradients(self, points: np.ndarray, scores: np.ndarray) -> list[np.ndarray]:
        """Of the mean cross-entropy, for each weight matrix and bias in turn."""
        values = self._forward(points)
        errors = self._backward(values, (_softmax(values[-1]) - scores) / len(points))
        pairs = zip(values[:-1], errors, strict=True)
        return [part for value, error in pairs for part in (value.T @ error, error.sum(axis=0))]

    def _forward(self, points: np.ndarray) -> list[np.ndarray]:
        values = [points]
        for weights, bias in self.layers[:-1]:
            values.append(np.maximum(values[-1] @ weights + bias, 0))
        weights, bias = self.layers[-1]
        return [*values, values[-1] @ weights + bias]

    def _backward(self, values: list[np.ndarray], error: np.ndarray) -> list[np.ndarray]:
        errors = [error]
        for at in range(len(self.layers) - 1, 0, -1):
            errors.insert(0, errors[0] @ self.layers[at][0].T * (values[at] > 0))
        return errors


def solve_equations(points: np.ndarray, scores: np.ndarray) -> Copy:
    """Least squares on log-odds, which recovers a linear model from `d + 1` clean answers."""
    positive = scores > 0
    floor = min(scores[positive].min(initial=1.0), 0.01) / 2
    logs = np.log(np.maximum(scores, floor, dtype=np.float64) + 1e-300)
    trust = np.where(positive.all(axis=1), 1.0, 1e-4)[:, None]  # a zero only bounds the odds
    system = np.hstack([points, np.ones((len(points), 1))])
    normal = system.T @ (trust * system) + 1e-8 * np.eye(system.shape[1])
    solution = np.linalg.solve(normal, system.T @ (trust * (logs - logs.mean(1, keepdims=True))))
    return Copy([(solution[:-1], solution[-1])])


def train_linear(points: np.ndarray, scores: np.ndarray) -> Copy:
    weights = np.zeros((points.shape[1], scores.shape[1]), np.float32)
    return _train(Copy([(weights, weights[0].copy())]), points, scores, _STEPS // 2, 0.08)


def train_network(points: np.ndarray, scores: np.ndarray, steps: int = _STEPS) -> Copy:
    rng = np.random.default_rng(0)
    layers = [
        (
            rng.standard_normal((rows, columns), np.float32) * (0.5 / rows**0.5),
            np.zeros(columns, np.float32),
        )
        for rows, columns in ((points.shape[1], _HIDDEN), (_HIDDEN, scores.shape[1]))
    ]
    return _train(Copy(layers), points, scores, steps, 0.01)


LEARNERS: dict[str, Callable[[np.ndarray, np.ndarray], Copy]] = {
    "equations": solve_equations,
    "linear": train_linear,
    "network": train_network,
}


def _train(copy: Copy, points: np.ndarray, scores: np.ndarray, steps: int, rate: float) -> Copy:
    """Adam on soft labels, which scikit-learn's classifiers do not take."""
    scores = scores.astype(np.float32)
    parts = [part for layer in copy.layers for part in layer]
    moments = [(np.zeros_like(part), np.zeros_like(part)) for part in parts]
    batches = np.random.default_rng(0).integers(len(points), size=(steps, _BATCH))
    for step, batch in enumerate(batches, 1):
        pace = rate * (1 - step / steps) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        gradients = copy.gradients(points[batch], scores[batch])
        for part, gradient, (mean, square) in zip(parts, gradients, moments, strict=True):
            gradient += 1e-4 * part
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient * gradient - square)
            part -= pace * mean / (np.sqrt(square) + 1e-6)
    return copy


def _softmax(logits: np.ndarray) -> np.ndarray:
    # The floor avoids subnormal floats, which are very slow.
    powers = np.exp(np.maximum(logits - logits.max(axis=1, keepdims=True), -30))
    return powers / powers.sum(axis=1, keepdims=True)
