"""How well an attack's scores tell members from others."""

from collections.abc import Sequence
from statistics import fmean

import msgspec
import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from ringfence.privacy.empirical import lower_bound

CURVE_RATES = np.geomspace(0.001, 1, 31)


class Run(msgspec.Struct):
    auc: float
    tpr_at_1_percent: float | None  # None with too few others to see such a rate
    tpr_at_01_percent: float | None = msgspec.field(name="tpr_at_0.1_percent")
    epsilon: float  # a lower bound
    answered: int  # records
    curve: list[tuple[float, float]]  # false and true positive rates


class Outcome(Run):
    """The best run, because pools do not refill between runs."""

    mean_auc: float
    runs: list[float]  # the AUC of each

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Outcome:
        aucs = [run.auc for run in runs]
        best = msgspec.structs.asdict(max(runs, key=lambda run: run.auc))
        return cls(**best, mean_auc=fmean(aucs), runs=aucs)


def judge(scores: np.ndarray, member: np.ndarray, delta: float, confidence: float) -> Run:
    """Higher scores guess "member". NaN is a refused record, on which the attacker abstains."""
    answered = ~np.isnan(scores)
    scores = np.where(answered, scores, np.median(scores[answered]) if answered.any() else 0.0)
    false, true, _ = roc_curve(member, scores, drop_intermediate=False)

    def rate_at(limit: float) -> float | None:
        return float(true[false <= limit].max()) if limit * (~member).sum() >= 1 else None

    return Run(
        auc=float(roc_auc_score(member, scores)),
        tpr_at_1_percent=rate_at(0.01),
        tpr_at_01_percent=rate_at(0.001),
        epsilon=lower_bound(scores[member], scores[~member], delta, confidence).epsilon,
        answered=int(answered.sum()),
        curve=[(x, y) for x in CURVE_RATES.tolist() if (y := rate_at(x)) is not None],
    )
