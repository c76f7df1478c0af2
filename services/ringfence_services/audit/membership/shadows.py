"""The shadow-model attack: learn what membership looks like on models that the attacker trains."""

import warnings

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from ringfence.monitor.space import Space

SHADOWS = 8
WIDEST = 256  # wider inputs are reduced to their principal components


class ShadowAttack:
    """The target's design is unknown, so the shadows are forests and networks in turn.

    Beside a model's answer, the attack sees what shadows that never had the record say of it.
    That tells a memorised record from one that is merely easy.
    """

    def __init__(self, rows: np.ndarray, labels: np.ndarray, classes: int, seed: int) -> None:
        self._space, self._classes = Space.fit(rows), classes
        points, rng = self._points(rows), np.random.default_rng(seed)
        inside = rng.permuted(np.tile(np.arange(SHADOWS) % 2 == 0, (len(rows), 1)), axis=1).T
        self._shadows = [
            _train(points[own], labels[own], number) for number, own in enumerate(inside)
        ]
        answers = self._answers(points)
        confidence = answers[:, np.arange(len(rows)), labels]
        examples = []
        for number in range(SHADOWS):
            outside = ~inside & (np.arange(SHADOWS) != number)[:, None]
            # As many for members as for others, or their number would give the answer away.
            outside &= outside.cumsum(axis=0) < SHADOWS // 2
            usual = (confidence * outside).sum(axis=0) / outside.sum(axis=0)
            examples.append(_features(answers[number], labels, usual))
        self._attack = HistGradientBoostingClassifier(max_depth=3, random_state=0)
        self._attack.fit(np.concatenate(examples), inside.ravel())

    def scores(self, rows: np.ndarray, labels: np.ndarray, answers: np.ndarray) -> np.ndarray:
        usual = self._answers(self._points(rows))[:, np.arange(len(rows)), labels].mean(axis=0)
        return self._attack.decision_function(_features(answers, labels, usual))

    def _points(self, rows: np.ndarray) -> np.ndarray:
        encoded = self._space.encode(self._space.prepare(rows))
        return encoded if encoded.shape[1] <= WIDEST else self._space.project(encoded)

    def _answers(self, points: np.ndarray) -> np.ndarray:
        answers = np.zeros((SHADOWS, len(points), self._classes))
        for answer, shadow in zip(answers, self._shadows, strict=True):
            answer[:, shadow.classes_] = shadow.predict_proba(points)[:, : len(shadow.classes_)]
        return answers


def _train(points: np.ndarray, labels: np.ndarray, number: int) -> MLPClassifier:
    forest = RandomForestClassifier(40, random_state=number)
    network = MLPClassifier((64,), learning_rate_init=0.01, max_iter=60, random_state=number)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return (network if number % 2 else forest).fit(points, labels)


def _features(answers: np.ndarray, labels: np.ndarray, usual: np.ndarray) -> np.ndarray:
    confidence = answers[np.arange(len(labels)), labels]
    return np.column_stack([confidence, answers.max(axis=1), usual, confidence - usual])
