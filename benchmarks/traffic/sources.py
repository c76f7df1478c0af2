"""The data that simulated callers draw from: (rows, classes, a maker of their domain)."""

from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.traffic.domains import Mixed, Numbers, Texts


def _keel(name):
    table = datasets._keel(name)
    return table[:, :-1].astype("f4"), table[:, -1], Numbers


def _numbers(load):
    rows, classes = load()
    return rows.astype("f4"), classes, Numbers


def _reviews():
    news = np.array([" ".join(text.lower().split()[:25]) for text in datasets.reuters()[0]], object)
    return *datasets.sentence_polarity(), partial(Texts, elsewhere=news)


def _segments(count, segments=12):
    rng = np.random.default_rng(0)
    return rng, rng.choice(segments, count, p=rng.dirichlet(np.full(segments, 4.0)))


def _customers(count):
    """Synthetic: five numbers, some skewed and some whole, and six categories, by segment."""
    rng, segment = _segments(count)
    traits = rng.normal(0, 0.8, (12, 5))[segment]
    traits += rng.standard_normal((count, 5)) @ (0.6 * np.eye(5) + rng.normal(0, 0.2, (5, 5)))
    columns = [
        np.clip(42 + 11 * traits[:, 0], 18, 90).round(),
        np.exp(10.5 + 0.4 * traits[:, 1]).round(-1),
        rng.poisson(np.exp(0.4 * traits[:, 2])).astype(float),
        np.maximum(traits[:, 3] * 900, 0).round(2),
        np.clip(650 + 55 * traits[:, 4], 300, 850).round(),
    ]
    for size in (2, 3, 4, 6, 9, 14):
        odds = rng.dirichlet(np.full(size, 0.4), 12).cumsum(1)[segment]
        levels = np.array([f"level-{at}" for at in range(size + 1)], object)
        columns.append(levels[(rng.random((count, 1)) > odds).sum(1)])
    return np.stack([column.astype(object) for column in columns], axis=1), segment, Mixed


def _ratings(count):
    """Synthetic: twenty correlated answers from 1 to 7, by segment."""
    rng, segment = _segments(count)
    moods = rng.normal(0, 0.7, (12, 4))[segment] + rng.normal(0, 0.6, (count, 4))
    answers = 4 + moods @ rng.normal(0, 0.6, (4, 20)) + rng.normal(0, 0.5, (count, 20))
    return answers.round().clip(1, 7).astype("f4"), segment, Numbers


SOURCES = {
    "fashion": partial(_numbers, datasets.fashion_mnist),
    "letter": partial(_keel, "letter"),
    "optdigits": partial(_keel, "optdigits"),
    "magic": partial(_keel, "magic"),
    "phoneme": partial(_keel, "phoneme"),
    "spambase": partial(_numbers, datasets.spambase),
    "reviews": _reviews,
    "customers": partial(_customers, 60_000),
    "ratings": partial(_ratings, 1_200_000),
}
