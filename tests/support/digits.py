"""A real model on scikit-learn's handwritten digits, with rows that it has never seen."""

from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression


class Task(NamedTuple):
    model: LogisticRegression
    reference: np.ndarray
    rows: np.ndarray
    labels: np.ndarray


@cache
def digits():
    rows, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(rows))
    rows, labels = rows[order], labels[order]
    model = LogisticRegression(alpha=100, max_iter=500).fit(rows[:500], labels[:500])
    return Task(model, rows[500:1000], rows[1000:], labels[1000:])
