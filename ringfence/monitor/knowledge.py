"""Reads a sketch as a Gaussian-process attacker's grasp of the model."""

import math
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.monitor.features import Features
from ringfence.monitor.sketch import Sketch

GAIN = 6.0  # the attacker's signal-to-noise ratio on one clean answer
OFFSET_COST = 4.0  # an error that all rows share flips more labels than a scattered one
LOPSIDED_COST = 6.0
MOST_LOPSIDED = 0.4  # so that padding a theft with one kind of row cannot hide it
# For budgets, the gain is such that a plan of ordinary queries just reaches one of these.
PLAN_DETAIL = 0.5  # share of the features pinned down
PLAN_EXPLAINED = 0.9


class Knowledge(NamedTuple):
    knowledge: float  # 0 to 1: how much of a blind guess's error on ordinary traffic is gone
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
    charged = features.lean * _ordinary(features, sketch, plan) + sketch.off_support
    return Knowledge(_grasp(features, sketch), float(min(charged, sketch.rows)), sketch.rows)


def calibrated(features: Features, held_out: np.ndarray) -> Features:
    """New rows fit the features less well than their own did, and must still count in full.

    This leans high by more than chance would, since no caller is charged above its rows.
    """
    rows = len(held_out)
    ordinary = _ordinary(features, Sketch.of(features.map(held_out)), rows)
    shortfall = min(max(rows / ordinary, 1.0), 2.0)
    squares = np.square(held_out, dtype=np.float64).sum(0)
    return msgspec.structs.replace(
        features,
        lean=shortfall * (1.04 + 1 / math.sqrt(rows)),
        unseen=float(squares[-1] / max(squares.sum(), 1e-12)),
    )


def _grasp(features: Features, sketch: Sketch) -> float:
    """Judges a copy that takes the mean answer as it comes, and fits the trends around it."""
    trends, sums = features.trends, sketch.last_column()
    if sums[-1] <= 0:  # every answer was drowned in noise
        return 0.0
    shift = sums @ trends.basis / sums[-1]
    centred = trends.basis.copy()
    centred[-1] -= shift
    known = sketch.known(centred, GAIN)
    explained = min(max(float(known.diagonal() @ trends.variances), 0.0), 1.0)
    lopsided = float(shift @ shift)
    offset = max(lopsided - float(shift @ known @ shift), 0.0)
    # Lopsided rows are also lopsided where the axes do not look, and no fit undoes that.
    bias = math.exp(LOPSIDED_COST * math.sqrt(features.unseen) * min(lopsided, MOST_LOPSIDED))
    error = (1 - explained + OFFSET_COST * offset) * bias
    return 1 - math.sqrt(error / (explained + error))


def _ordinary(features: Features, sketch: Sketch, plan: float) -> float:
    """The ordinary queries that would explain as much of the Nyström features under `plan`."""
    scale = _scale(features)
    gain = scale.plan_t / plan
    share = np.vdot(sketch.known(None, gain), scale.covariance)
    explained = min(max(float(share), 1e-300), 1.0)
    log_t = np.interp(math.log(explained), scale.log_explained, scale.log_t)
    # n random rows teach less than n times their mean: by random matrix theory, each feature
    # that is pinned down costs one row.
    pinned = float(np.interp(log_t, scale.log_t, scale.pinned))
    return math.exp(log_t) / gain + pinned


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
