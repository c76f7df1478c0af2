"""What a thief knows of the input format, as a map between valid rows and scaled vectors."""

from collections import Counter
from typing import Protocol

import numpy as np

MOST_LEVELS = 48
MOST_WORDS = 1_000
LONGEST_TEXT = 60  # words


class Domain(Protocol):
    """Points lie between `low` and `high`, and 1 is a large step along any axis."""

    low: np.ndarray
    high: np.ndarray
    blank: np.ndarray  # the point of all zeros, or the nearest valid one

    def encode(self, rows: np.ndarray) -> np.ndarray: ...

    def decode(self, points: np.ndarray) -> np.ndarray:
        """The nearest valid rows."""


def learn_domain(rows: np.ndarray) -> Domain:
    """`rows` is a numeric matrix, an object matrix of mixed cells or a vector of texts."""
    if rows.ndim == 1:
        return Words(rows)
    return Table(rows) if rows.dtype == object else Numbers(rows)


class Numbers:
    def __init__(self, rows: np.ndarray) -> None:
        self._dtype = rows.dtype
        known = np.ma.masked_invalid(rows.astype(np.float64))
        self._whole = np.ma.filled((known == known.round()).all(axis=0), False)
        self._mean, self._least, self._most, spread = (
            np.ma.filled(figure(known, axis=0), 0.0)
            for figure in (np.ma.mean, np.ma.min, np.ma.max, np.ma.std)
        )
        # The floor keeps a rarely used feature, such as a border pixel, from being magnified.
        spread = np.maximum(spread, (self._most - self._least) / 16)
        self._scale = np.where(spread > 0, spread, 1.0)
        self.low, self.high = self.encode(np.stack([self._least, self._most]))
        self.blank = self.encode(np.clip(0.0, self._least, self._most))

    def encode(self, rows: np.ndarray) -> np.ndarray:
        return np.nan_to_num((rows - self._mean) / self._scale).astype(np.float32)

    def decode(self, points: np.ndarray) -> np.ndarray:
        rows = np.clip(points * self._scale + self._mean, self._least, self._most)
        return np.where(self._whole, rows.round(), rows).astype(self._dtype)


class Table:
    """Numeric columns, then one axis for each common category."""

    def __init__(self, rows: np.ndarray) -> None:
        self._levels = {
            at: np.array([cell for cell, _ in Counter(column).most_common(MOST_LEVELS)], object)
            for at, column in enumerate(rows.T)
            if any(isinstance(cell, str) for cell in column)
        }
        self._numeric = [at for at in range(rows.shape[1]) if at not in self._levels]
        self._numbers = Numbers(rows[:, self._numeric].astype(np.float64))
        sizes = [len(levels) for levels in self._levels.values()]
        self._cuts = np.cumsum([len(self._numeric), *sizes])[:-1]
        none = np.zeros(sum(sizes), np.float32)
        self.low = np.concatenate([self._numbers.low, none])
        self.high = np.concatenate([self._numbers.high, none + 1])
        self.blank = np.concatenate([self._numbers.blank, none])

    def encode(self, rows: np.ndarray) -> np.ndarray:
        numbers = self._numbers.encode(rows[:, self._numeric].astype(np.float64))
        chosen = [rows[:, [at]] == levels for at, levels in self._levels.items()]
        return np.hstack([numbers, *chosen], dtype=np.float32)

    def decode(self, points: np.ndarray) -> np.ndarray:
        numbers, *groups = np.split(points, self._cuts, axis=1)
        rows = np.empty((len(points), len(self._numeric) + len(self._levels)), object)
        rows[:, self._numeric] = self._numbers.decode(numbers)
        for (at, levels), group in zip(self._levels.items(), groups, strict=True):
            rows[:, at] = levels[group.argmax(axis=1)]
        return rows


class Words:
    """One axis for each common word: whether the text has it."""

    def __init__(self, texts: np.ndarray) -> None:
        counts = Counter(word for text in texts for word in text.lower().split())
        self._words = np.array([word for word, _ in counts.most_common(MOST_WORDS)], object)
        self._axes = {word: axis for axis, word in enumerate(self._words)}
        self.low = self.blank = np.zeros(len(self._words), np.float32)
        self.high = self.low + 1

    def encode(self, rows: np.ndarray) -> np.ndarray:
        points = np.zeros((len(rows), len(self._words)), np.float32)
        for point, text in zip(points, rows, strict=True):
            point[[self._axes[word] for word in text.lower().split() if word in self._axes]] = 1
        return points

    def decode(self, points: np.ndarray) -> np.ndarray:
        strongest = np.argsort(-points, axis=1)[:, :LONGEST_TEXT]
        texts = [
            " ".join(self._words[axes[point[axes] > 0.5]]) or "."
            for point, axes in zip(points, strongest, strict=True)
        ]
        return np.array(texts, object)
