"""A lower bound on ε from a membership attack's scores. It can refute a claim, never prove one."""

import math
from typing import NamedTuple

import numpy as np
from scipy.stats import beta, norm

from ringfence.privacy.accountant import epsilon_for

_RATES = (0.5, 0.3, 0.1, 0.03, 0.01, 0.001)  # errors that the thresholds aim at, on either side


class LowerBound(NamedTuple):
    epsilon: float  # holds for any mechanism
    mu: float  # no mechanism with a smaller μ is μ-GDP
    gaussian_epsilon: float  # the ε of that μ; a bound only where the claim is μ-GDP


def lower_bound(
    members: np.ndarray, others: np.ndarray, delta: float = 1e-5, confidence: float = 0.95
) -> LowerBound:
    """Scores are higher for a guess of "member", and trials are independent and in any order.

    A fifth of the trials picks the thresholds. The rest bound the two error rates by
    Clopper-Pearson, and the confidence is shared among all those bounds.
    """
    rng = np.random.default_rng(0)
    (seen_in, members), (seen_out, others) = (
        np.split(rng.permutation(scores), [len(scores) // 5]) for scores in (members, others)
    )
    if not (len(seen_in) and len(seen_out)):
        return LowerBound(0.0, 0.0, 0.0)
    rates = np.array(_RATES)
    thresholds = np.unique(
        [
            (np.median(seen_in) + np.median(seen_out)) / 2,
            *np.quantile(seen_out, 1 - rates),
            *np.nextafter(np.quantile(seen_in, rates), -np.inf),
        ]
    )[:, None]
    risk = (1 - confidence) / (2 * len(thresholds))
    alarms = _at_most((others > thresholds).sum(axis=1), len(others), risk)
    misses = _at_most((members <= thresholds).sum(axis=1), len(members), risk)
    # Kairouz, Oh and Viswanath 2015, theorem 2.1; Dong, Roth and Su 2022, definition 2.6.
    ratio = np.max([(1 - delta - misses) / alarms, (1 - delta - alarms) / misses])
    mu = max(0.0, float(np.max(norm.isf(alarms) - norm.ppf(misses))))
    return LowerBound(math.log(max(ratio, 1)), mu, epsilon_for(mu, delta))


def _at_most(errors: np.ndarray, trials: int, risk: float) -> np.ndarray:
    """The Clopper-Pearson upper limit of a rate."""
    return np.where(errors < trials, beta.isf(risk, errors + 1, np.maximum(trials - errors, 1)), 1)
