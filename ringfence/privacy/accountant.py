"""Gaussian differential privacy (μ-GDP), and its exact conversion to (ε, δ)."""

import math
from collections.abc import Callable, Iterable

LARGEST_EPSILON = 600.0  # exp overflows soon after, and the guarantee is long gone


def delta_for(mu: float, epsilon: float) -> float:
    """Dong, Roth and Su 2022, corollary 2.13; Balle and Wang 2018, theorem 8."""
    if mu <= 0:
        return 0.0
    return _tail(epsilon / mu - mu / 2) - math.exp(epsilon) * _tail(epsilon / mu + mu / 2)


def mu_for(epsilon: float, delta: float) -> float:
    """The largest μ that is (ε, δ)-private, rounded down."""
    return _crossing(lambda mu: delta_for(mu, epsilon) > delta, 100.0)[0]


def epsilon_for(mu: float, delta: float) -> float:
    """The least ε at which μ-GDP is (ε, δ)-private, rounded up."""
    if delta_for(mu, 0) <= delta:
        return 0.0
    if delta_for(mu, LARGEST_EPSILON) > delta:
        return math.inf
    return _crossing(lambda epsilon: delta_for(mu, epsilon) <= delta, LARGEST_EPSILON)[1]


def compose(mus: Iterable[float]) -> float:
    """Dong, Roth and Su 2022, corollary 3.3."""
    return math.hypot(*mus)


def precision_cap(sensitivity: float, epsilon: float, delta: float) -> float:
    """The Λ for which a filter that keeps Σ 1/σ² ≤ Λ is (ε, δ)-private (Smith and Thakurta 2022).

    It is a millionth short, which covers rounding in the ledger's sums.
    """
    return (mu_for(epsilon, delta) / sensitivity) ** 2 * (1 - 1e-6)


def _tail(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def _crossing(is_past: Callable[[float], bool], high: float) -> tuple[float, float]:
    low = 0.0
    for _ in range(80):
        middle = (low + high) / 2
        low, high = (low, middle) if is_past(middle) else (middle, high)
    return low, high
