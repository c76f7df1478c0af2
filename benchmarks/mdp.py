"""The baseline: the Pearson Monitor and APBA of MDP (Yan et al., IEEE TDSC 2022).

Written from the published formulas, which leave two things open. The correlation of a pair with
a set is taken to be that with its most correlated member, and a set's entropy to be the mean over
its columns of a 16-bin histogram's. A pair's gain is never below zero.
"""

import math

import numpy as np

BINS = 16
CHUNK = 256


def pairs(inputs: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Query-answer pairs: numeric inputs, with a label or scores appended."""
    return np.column_stack([inputs.reshape(len(inputs), -1), answers]).astype(np.float32)


class PearsonMonitor:
    """One account's leakage `L`: the sum over its pairs u of PCC(D,u)·I_D − PCC(Q,u)·I_Q."""

    def __init__(self, training_pairs: np.ndarray) -> None:
        self._low = training_pairs.min(0)
        self._span = np.maximum(training_pairs.max(0) - self._low, 1e-9)
        self._training = self._unit_rows(training_pairs)
        self._training_entropy = _entropy(self._histogram(training_pairs))
        self.reset()

    def reset(self) -> None:
        """Forget the answered pairs. `copy.copy`, then this, gives another account's Monitor."""
        self.leakage = 0.0
        self._answered = self._training[:0]
        self._counts = np.zeros((self._training.shape[1], BINS))

    def observe(self, answered_pairs: np.ndarray) -> float:
        """Add pairs in the order asked, and return the leakage so far."""
        for at in range(0, len(answered_pairs), CHUNK):
            chunk = answered_pairs[at : at + CHUNK]
            rows, before = self._unit_rows(chunk), len(self._answered)
            self._answered = np.concatenate([self._answered, rows])
            self._counts += self._histogram(chunk)
            known = np.tril(np.abs(rows @ self._answered.T), before - 1).max(1)
            useful = np.abs(rows @ self._training.T).max(1)
            gains = useful * self._training_entropy - known * _entropy(self._counts)
            self.leakage += float(np.maximum(gains, 0).sum())
        return self.leakage

    def _unit_rows(self, rows: np.ndarray) -> np.ndarray:
        scaled = (rows - self._low) / self._span
        scaled -= scaled.mean(1, keepdims=True)
        return scaled / np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-9)

    def _histogram(self, rows: np.ndarray) -> np.ndarray:
        bins = ((rows - self._low) / self._span * BINS).clip(0, BINS - 1).astype(int)
        slots = bins + BINS * np.arange(rows.shape[1])
        return np.bincount(slots.ravel(), minlength=BINS * rows.shape[1]).reshape(-1, BINS)


class Apba:
    """Gives each query ε = sqrt(p (L_t − L)), where p = 9 ε_remaining² / (4 L_t³)."""

    def __init__(self, epsilon: float, threshold: float) -> None:
        self.remaining = epsilon
        self.threshold = threshold

    def allocate(self, leakage: float) -> float:
        """The next query's ε; 0 once the leakage has reached the threshold."""
        p = 9 * self.remaining**2 / (4 * self.threshold**3)
        epsilon = min(math.sqrt(p * max(self.threshold - leakage, 0)), self.remaining)
        self.remaining -= epsilon
        return epsilon


def _entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts[0].sum()
    return float(-(shares * np.log2(shares)).sum() / len(counts))
