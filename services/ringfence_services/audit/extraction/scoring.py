"""How closely a thief's copy follows the model, on rows that the thief never had."""

import itertools
import math

import msgspec
import numpy as np

from ringfence_services.audit.extraction.copies import LEARNERS
from ringfence_services.audit.extraction.thief import Thief

MOST_UNKNOWNS = 4_096  # solving takes their cube


class Theft(msgspec.Struct, frozen=True):
    fidelity: float  # the share of test rows on which the copy and the model pick the same class
    balanced_fidelity: float  # the same, with each of the model's classes counted equally
    learner: str
    answered: int


def score(thief: Thief, test: np.ndarray, truth: np.ndarray, share: float = 1.0) -> Theft:
    """The best copy that any learner makes from the first `share` of the thief's lessons.

    With no lessons, the thief picks classes at random.
    """
    points, scores = (part[: math.ceil(share * len(part))] for part in thief.lessons())
    classes, answered = np.unique(truth), math.ceil(share * thief.ring.answered)
    if not len(points):
        return Theft(1 / len(classes), 1 / len(classes), "none", answered)
    # Answers to strange rows may mislead, and a defence gets no credit for what a thief can drop.
    ordinary = thief.strangeness(thief.domain.decode(points)) <= 1
    lessons = [(points, scores)]
    if 0 < ordinary.mean() < 0.99:
        lessons.append((points[ordinary], scores[ordinary]))
    encoded = thief.domain.encode(test)
    thefts = []
    for lesson, (name, learn) in itertools.product(lessons, LEARNERS.items()):
        if name != "equations" or points.shape[1] <= MOST_UNKNOWNS:
            agrees = learn(*lesson).scores(encoded).argmax(axis=1) == truth
            balanced = np.mean([agrees[truth == label].mean() for label in classes])
            thefts.append(Theft(float(agrees.mean()), float(balanced), name, answered))
    return max(thefts, key=lambda theft: theft.fidelity)
