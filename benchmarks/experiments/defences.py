"""Defences around a `predict` function, each as an oracle."""

import copy
import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.mdp import Apba, PearsonMonitor, pairs
from ringfence.guard import Guard
from ringfence.policy.gate import Refusal
from ringfence.profile import Profile
from ringfence_services.audit.ring import Oracle

Predict = Callable[[np.ndarray], np.ndarray]

START = 1_800_000_000.0  # the middle of a budget period
REQUEST_GAP = 0.1  # mean seconds of simulated time


def undefended(predict: Predict) -> Oracle:
    return lambda account, rows: predict(rows)


def quota(predict: Predict, plan: int) -> Oracle:
    """Clean answers, up to `plan` rows an account."""
    used: Counter[str] = Counter()

    def oracle(account: str, rows: np.ndarray) -> np.ndarray | None:
        if used[account] + len(rows) > plan:
            return None
        used[account] += len(rows)
        return predict(rows)

    return oracle


def fixed_noise(predict: Predict, draw: Callable[..., np.ndarray], scale: float) -> Oracle:
    """`draw` is a generator's `laplace` or `normal`. Every answer has the same budget."""

    def oracle(account: str, rows: np.ndarray) -> np.ndarray:
        scores = predict(rows)
        return _shifted(scores, draw(0, scale, scores.shape))

    return oracle


def flipped_labels(
    predict: Predict, rng: np.random.Generator, share: float, margin: float = math.inf
) -> Oracle:
    """Labels only. Where the two best classes are within `margin`, `share` get the second.

    With a margin this is BDPL's boundary randomised response.
    """

    def oracle(account: str, rows: np.ndarray) -> np.ndarray:
        scores = predict(rows)
        second, best = np.argsort(scores, axis=1, kind="stable")[:, -2:].T
        near = np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1) < margin
        flips = near & (rng.random(len(rows)) < share)
        return np.eye(scores.shape[1])[np.where(flips, second, best)]

    return oracle


def reverse_sigmoid(predict: Predict) -> Oracle:
    from art.defences.postprocessor import ReverseSigmoid

    perturb = ReverseSigmoid(beta=1.0, gamma=0.1)
    return lambda account, rows: perturb(predict(rows).astype(np.float64))


def mdp(
    predict: Predict,
    rng: np.random.Generator,
    encode: Predict,
    training: np.ndarray,
    ordinary: np.ndarray,
    first_epsilon: float,
) -> Oracle:
    """Laplace noise under APBA, until an account has leaked as much as the rows `ordinary` do."""

    def labelled(rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return pairs(encode(rows), scores.argmax(axis=1))

    template = PearsonMonitor(labelled(training, predict(training)))
    for pair in labelled(ordinary, predict(ordinary)):
        threshold = template.observe(pair[None])
    accounts: dict[str, tuple[PearsonMonitor, Apba]] = {}

    def oracle(account: str, rows: np.ndarray) -> np.ndarray | None:
        if account not in accounts:
            accounts[account] = (
                copy.copy(template),
                Apba(first_epsilon * threshold / 1.5, threshold),
            )
            accounts[account][0].reset()
        monitor, budget = accounts[account]
        epsilons = np.array([[budget.allocate(monitor.leakage)] for _ in rows])
        if epsilons.min() < 1e-3:
            return None
        scores = predict(rows)
        monitor.observe(labelled(rows, scores))
        return _shifted(scores, rng.laplace(0, 1 / epsilons, scores.shape))

    return oracle


def ringfence(
    predict: Predict, rng: np.random.Generator, profile: Profile, **options: Any
) -> Oracle:
    """A `Guard`, which runs the sidecar's own core in this process."""
    now = START
    guard = Guard(predict, profile, secret=rng.bytes(32), clock=lambda: now, **options)

    def oracle(account: str, rows: np.ndarray) -> np.ndarray | None:
        nonlocal now
        now += rng.exponential(REQUEST_GAP)
        try:
            return guard.predict(account, rows)
        except Refusal:
            return None

    return oracle


def _shifted(scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The scores still sum to one, but are not clipped, so that averaging them is unbiased."""
    return scores + noise - noise.mean(axis=1, keepdims=True)
