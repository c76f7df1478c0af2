"""Reads a sketch as a Gaussian-process attacker's grasp of the model."""

import math
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.monitor.features import Features
from ringfence.monitor.sketch import Sketch

GAIN = 4.0  # the attacker's signal-to-noise ratio on one clean answer
# For budgets, the gain is such that a plan of ordinary queries just reaches one of these.
PLAN_DETAIL = 0.5  # share of the features pinned down
PLAN_EXPLAINED = 0.9


class Knowledge(NamedTuple):
    knowledge: float  # share of the model's variation on ordinary traffic that is explained
    equivalent: float  # ordinary queries that would teach as much; never above `rows`
    rows: int


class _Scale(NamedTuple):
    """What ordinary queries teach, over a grid of t, where gain·J = t·diag(spectrum)."""

    covariance: np.ndarray  # of the features, with trace 1
    log_t: np.ndarray
    log_explained: np.ndarray
    pinned: np.ndarray  # effective number of features that are known
    plan_t: float


def read(features: Features, sketch: Sketch, plan: float) -> Knowledge:
    if not sketch.rows:
        return Knowledge(0.0, 0.0, 0)
    explained, ordinary = _compare(features, sketch, plan)
    equivalent = min(features.lean * ordinary + sketch.off_support, sketch.rows)
    return Knowledge(explained, float(equivalent), sketch.rows)


def calibrated(features: Features, held_out: np.ndarray) -> Features:
    """New rows fit the features less well than their own did, and must still count in full.

    This leans high by more than chance would, since no caller is charged above its rows.
    """
    rows = len(held_out)
    ordinary = _compare(features, Sketch.of(features.map(held_out)), rows)[1]
    shortfall = min(max(rows / ordinary, 1.0), 2.0)
    return msgspec.structs.replace(features, lean=shortfall * (1.04 + 1 / math.sqrt(rows)))


def _compare(features: Features, sketch: Sketch, plan: float) -> tuple[float, float]:
    """The share explained, and the ordinary queries that would do as well under `plan`."""
    scale = _scale(features)
    if sketch.packed is None:  # the same trace, from a matrix of rows x rows
        loose = sketch.loose.astype(np.float64)
        gram, target = loose @ loose.T, loose @ scale.covariance @ loose.T
    else:
        gram = sketch.matrix()
        target = gram @ scale.covariance

    def explained(gain: float) -> float:
        """1 − tr((I + gain·J)⁻¹ covariance), in a form that stays exact when it is tiny."""
        share = np.linalg.solve(gram + np.eye(len(gram)) / gain, target).trace()
        return min(max(float(share), 1e-300), 1.0)

    gain = scale.plan_t / plan
    log_t = np.interp(math.log(explained(gain)), scale.log_explained, scale.log_t)
    # n random rows teach less than n times their mean: by random matrix theory, each feature
    # that is pinned down costs one row.
    pinned = float(np.interp(log_t, scale.log_t, scale.pinned))
    return explained(GAIN), math.exp(log_t) / gain + pinned


@lru_cache(maxsize=64)
def _scale(features: Features) -> _Scale:
    spectrum = features.spectrum
    # The first term keeps a reference of identical rows from having nothing to explain.
    covariance = np.diag(spectrum) - (1 - 1e-6) * np.outer(features.mean, features.mean)
    covariance /= covariance.trace()
    log_t = np.arange(-45, 25, 0.05)
    signal = np.exp(log_t)[:, None] * spectrum
    known = signal / (1 + signal)
    pinned, explained = known.sum(1), known @ covariance.diagonal()
    plan_log_t = min(
        float(np.interp(PLAN_DETAIL * len(spectrum), pinned, log_t)),
        float(np.interp(PLAN_EXPLAINED, explained, log_t)),
    )
    return _Scale(covariance, log_t, np.log(explained), pinned, math.exp(plan_log_t))
