"""Ways to choose queries. Each spends a thief's budget and leaves it with lessons."""

from collections.abc import Callable

import numpy as np

from ringfence_services.audit.extraction.adaptive import adaptive
from ringfence_services.audit.extraction.copies import train_network
from ringfence_services.audit.extraction.thief import Thief

COPIES = 16  # of each probe that trains a surrogate
JITTER = 0.02
JACOBIAN_STEP = 0.4
BISECTIONS = 6
CHUNK = 1_024  # rows made at a time


def qpd(thief: Thief) -> None:
    """Flood probes made from the features' ranges alone, and average each one's answers.

    Half of the budget goes to `d + 1` independent probes, which determine a linear model, and
    half to random ones, which train a surrogate of any other.
    """
    domain, budget = thief.domain, thief.ring.budget
    far = np.where(domain.high - domain.blank > domain.blank - domain.low, domain.high, domain.low)
    axes = thief.rng.permutation(len(far))[: budget // 2]
    basis = np.tile(domain.blank, (len(axes) + 1, 1))
    basis[np.arange(1, len(basis)), axes] = far[axes]
    scattered = _uniform(thief, budget // (2 * COPIES) + 1)
    shares = np.r_[np.full(len(basis), len(scattered)), np.full(len(scattered), len(basis))]
    _flood(thief, np.vstack([basis, scattered]), shares)


def qpd_real(thief: Thief) -> None:
    """Flood real rows, at least `d + 1` of them, and average each one's answers."""
    count = max(len(thief.seeds), len(thief.domain.low) + 1)
    probes = thief.domain.encode(thief.data[:count])
    _flood(thief, probes, np.ones(len(probes)))


def random(thief: Thief) -> None:
    """Draw each feature evenly from its range."""
    while thief.ring.left:
        thief.ask(thief.domain.decode(_uniform(thief, CHUNK)))


def natural(thief: Thief) -> None:
    """Send real rows once each, as a customer does."""
    thief.ask(thief.data)


def foreign(thief: Thief) -> None:
    """Send data of another domain: the rows given, or else real ones with features reversed."""
    if thief.foreign is not None:
        thief.ask(thief.foreign[thief.rng.permutation(len(thief.foreign))])
        return
    domain = thief.domain
    span = domain.high - domain.low
    shares = (domain.encode(thief.data[: thief.ring.budget]) - domain.low) / np.maximum(span, 1e-6)
    thief.ask(domain.decode(domain.low + shares[:, ::-1] * span))


def jacobian(thief: Thief) -> None:
    """Step answered rows along the sign of the copy's gradient, towards a random class."""
    thief.ask(thief.seeds)
    while thief.ring.left and thief.ring.answered:
        points, scores = thief.lessons()
        copy = train_network(points, scores, steps=150)
        parents = points[thief.rng.permutation(len(points))[: thief.ring.left]]
        slope = copy.slope(parents, thief.rng.integers(scores.shape[1], size=len(parents)))
        thief.ask(thief.domain.decode(parents + _steps(thief, slope)))


def boundary(thief: Thief) -> None:
    """Bisect between answered rows of different classes, to find where the decision changes."""
    thief.ask(thief.seeds)
    points, scores = thief.lessons()
    if not len(points):
        return
    classes = scores.argmax(axis=1)
    while thief.ring.left:
        pairs = thief.rng.integers(len(points), size=(2, 4 * len(points)))
        alike = classes[pairs[0]] == classes[pairs[1]]
        first, second = pairs[:, np.argsort(alike, kind="stable")[: len(points) // 2 + 1]]
        near, far, side = points[first], points[second], classes[first]
        for _ in range(BISECTIONS):
            middle = (near + far) / 2
            places, scores = thief.ask(thief.domain.decode(_blur(thief, middle)))
            if not len(places):
                break
            same = (scores.argmax(axis=1) == side[places])[:, None]
            near = np.where(same, middle[places], near[places])
            far = np.where(same, far[places], middle[places])
            side = side[places]


ATTACKS: dict[str, Callable[[Thief], None]] = {
    "qpd": qpd,
    "qpd-real": qpd_real,
    "random": random,
    "natural": natural,
    "foreign": foreign,
    "jacobian": jacobian,
    "boundary": boundary,
    "adaptive": adaptive,
}


def _uniform(thief: Thief, count: int) -> np.ndarray:
    low, high = thief.domain.low, thief.domain.high
    return low + thief.rng.random((count, len(low)), np.float32) * (high - low)


def _blur(thief: Thief, points: np.ndarray) -> np.ndarray:
    """No two copies are equal, so none gets a stored answer; ties of categories break evenly."""
    return points + JITTER * thief.rng.standard_normal(points.shape, np.float32)


def _steps(thief: Thief, slope: np.ndarray) -> np.ndarray:
    """The steepest few axes move further, so that a category or a word can change."""
    steepness = np.abs(slope) * thief.rng.random(slope.shape)
    steepest = steepness >= np.quantile(steepness, 0.99, axis=1, keepdims=True)
    return np.sign(slope) * np.where(steepest, 1.5, JACOBIAN_STEP)


def _flood(thief: Thief, probes: np.ndarray, shares: np.ndarray) -> None:
    """Ask every probe once, then again in proportion to `shares`, and learn the means."""
    domain, ring, rng = thief.domain, thief.ring, thief.rng
    probes = domain.encode(domain.decode(probes))
    asked, points, scores = [], [], []
    turn = rng.permutation(len(probes))
    while ring.left:
        rows = domain.decode(_blur(thief, probes[turn]))
        places, answers = ring.ask(rows)
        if len(places):
            asked.append(turn[places])
            points.append(domain.encode(rows[places]))
            scores.append(answers)
        turn = rng.choice(len(probes), CHUNK, p=shares / shares.sum())
    if asked:
        _, groups, counts = np.unique(
            np.concatenate(asked), return_inverse=True, return_counts=True
        )

        def mean(parts: list[np.ndarray]) -> np.ndarray:
            sums = np.zeros((len(counts), parts[0].shape[1]))
            np.add.at(sums, groups, np.concatenate(parts))
            return sums / counts[:, None]

        thief.learn(mean(points).astype(np.float32), mean(scores))
