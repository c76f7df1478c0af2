"""Learns axes and support from reference rows, and calibrates them on held-out ones."""

import math
from typing import NamedTuple

import numpy as np

from ringfence.monitor.geometry import principal_axes, project, squared_distances
from ringfence.monitor.layout import Layout, TableLayout, TextLayout
from ringfence.monitor.scaling import ColumnScale, SharedScale, learn_scale
from ringfence.monitor.support import Support
from ringfence.monitor.text import HashedText

Encoder = SharedScale | ColumnScale | HashedText

MIN_ROWS = 20
COMPONENTS = 48
FOLDS = 4
HELD_OUT = 2_500  # enough scores to calibrate on


class Fit(NamedTuple):
    encoder: Encoder
    centre: np.ndarray
    axes: np.ndarray
    support: Support
    coords: np.ndarray  # of every row
    scores: np.ndarray
    held_out: np.ndarray  # bool


def fit(rows: np.ndarray, layout: Layout) -> Fit:
    """`rows` are prepared and shuffled. The first fold is kept; the others lend their scores."""
    shifted = rows if isinstance(layout, TextLayout) else _shift_some(rows, layout)
    count = min(FOLDS, math.ceil(HELD_OUT * FOLDS / len(rows)))
    folds = [_fit_fold(rows, shifted, layout, _fold(len(rows), at)) for at in range(count)]
    kept = folds[0]
    # On a borderline table, a fold may have chosen another encoder or other gauges.
    kinds = [(type(fold.encoder), fold.scores.shape) for fold in folds]
    alike = [fold for fold, kind in zip(folds, kinds, strict=True) if kind == kinds[0]]
    scores = np.concatenate([fold.scores[fold.held_out] for fold in alike])
    return kept._replace(support=kept.support.calibrated(scores, kept.scores[~kept.held_out]))


def ordinary(rows: np.ndarray, layout: Layout) -> np.ndarray:
    """`rows` without floods of copies, and without those far outside the majority."""
    coords = _fit_fold(rows, rows, layout, _fold(len(rows), 0)).coords
    if (varied := _not_flooding(coords[:, :-1])).sum() >= MIN_ROWS:
        rows = rows[varied]
    kept = np.ones(len(rows), bool)
    for _ in range(3):
        found = _fit_fold(rows, rows, layout, ~kept)
        radius = np.linalg.norm(found.coords - np.median(found.coords, axis=0), axis=1)
        distance, residual, roughness = found.scores.T[:3]
        unit = found.support.unit
        # The floors spare small honest groups, which stand out when most rows fit exactly.
        judged = (radius, unit), (distance, 3), (residual, unit / 2), (roughness, 0.5)
        inside = np.all([score <= max(_reach(score), floor) for score, floor in judged], axis=0)
        if inside.sum() < MIN_ROWS:
            break
        kept = inside
    return rows[kept]


def _fold(count: int, at: int) -> np.ndarray:
    return np.arange(count) % FOLDS == at


def _fit_fold(rows: np.ndarray, shifted: np.ndarray, layout: Layout, held_out: np.ndarray) -> Fit:
    seen = ~held_out
    encoder: Encoder = (
        HashedText.fit(rows[seen])
        if isinstance(layout, TextLayout)
        else learn_scale(rows[seen], layout)
    )
    dense, gauges = encoder.assess(rows)
    centre = dense[seen].mean(0)
    dense -= centre
    axes = principal_axes(encoder.modelled(dense)[seen], min(COMPONENTS, int(seen.sum()) // 3))
    coords = moved = project(dense, axes)
    if shifted is not rows:
        dense, gauges = encoder.assess(shifted)
        moved = project(dense - centre, axes)
    support = Support.uncalibrated(moved[seen])
    return Fit(encoder, centre, axes, support, coords, support.scores(moved, gauges), held_out)


def _shift_some(rows: np.ndarray, layout: TableLayout) -> np.ndarray:
    """One row in five gets another gain and offset, as an honest caller's device might give it."""
    rng, shifted = np.random.default_rng(0), rows.copy()
    low, high = np.fmin.reduce(rows), np.fmax.reduce(rows)
    gain, offset = rng.normal((1, 0), (0.06, 0.02), (len(rows[::5]), 2)).T[..., None]
    # The fewer the rows, the further a long-tailed column's real range lies past theirs.
    halves = np.abs(np.fmax.reduce(rows[::2]) - np.fmax.reduce(rows[1::2]))
    span = high - low + np.nan_to_num(halves) * min(900 / len(rows), 3)
    shifted[::5] = (rows[::5] * gain + span * offset).clip(low, low + span)
    shifted[:, list(layout.levels)] = rows[:, list(layout.levels)]
    return shifted


def _not_flooding(points: np.ndarray) -> np.ndarray:
    """False for a row with three near-copies before it. Few dimensions are crowded by nature."""
    kept = np.ones(len(points), bool)
    if points.shape[1] >= 16:
        near = 0.02 * points.var(0).sum()
        for start in range(0, len(points), 500):
            close = squared_distances(points[start : start + 500], points[: start + 500]) < near
            kept[start : start + 500] = np.tril(close, start - 1).sum(1) < 3
    return kept


def _reach(scores: np.ndarray) -> float:
    """A forward search: from the lowest 60% of scores, admit what their spread can reach."""
    limit = np.quantile(scores, 0.6)
    for _ in range(10):
        middle, upper = np.quantile(scores[scores <= limit], [0.5, 0.75])
        limit = max(middle + 7 * (upper - middle), 2 * middle)
    return float(limit)
