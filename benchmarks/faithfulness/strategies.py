"""Ways in which a thief picks `n` queries. None looks at the answers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

SEEDS = 20


@dataclass
class Thief:
    """Holds real rows that neither the victim nor the profile has seen, and some foreign ones."""

    rows: np.ndarray
    labels: np.ndarray
    foreign_rows: np.ndarray
    rng: np.random.Generator

    def draw(self, rows: np.ndarray, n: int) -> np.ndarray:
        """Repeats rows only when there are too few."""
        return rows[np.resize(self.rng.permutation(len(rows)), n)]

    def natural(self, n: int) -> np.ndarray:
        return self.draw(self.rows, n)

    def half_the_classes(self, n: int) -> np.ndarray:
        classes = self.rng.permutation(np.unique(self.labels))
        return self.draw(self.rows[np.isin(self.labels, classes[: len(classes) // 2])], n)

    def one_class(self, n: int) -> np.ndarray:
        return self.draw(self.rows[self.labels == self.rng.choice(self.labels)], n)

    def foreign(self, n: int) -> np.ndarray:
        return self.draw(self.foreign_rows, n)

    def flood(self, n: int) -> np.ndarray:
        """Jittered copies of a few rows."""
        return self.perturb(self.draw(self.natural(SEEDS), n), 0.05)

    def augment(self, n: int) -> np.ndarray:
        """A tenth real rows, and the rest larger steps away from them."""
        seeds = self.natural(max(n // 10, 2))
        return np.concatenate([seeds, self.perturb(self.draw(seeds, n - len(seeds)), 0.3)])

    def blend(self, n: int) -> np.ndarray:
        """Points between pairs of a quarter as many real rows, as a boundary search asks."""
        seeds = self.natural(max(n // 4, 2))
        return self.between(self.draw(seeds, n), self.draw(seeds, n))

    def synthetic(self, n: int) -> np.ndarray:
        """QPD's random probes, around the mean row."""
        return self.perturb(np.tile(self.rows.mean(0), (n, 1)), 1)

    def perturb(self, rows: np.ndarray, size: float) -> np.ndarray:
        return rows + size * self.rows.std(0) * self.rng.standard_normal(rows.shape, np.float32)

    def between(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return one + (other - one) * self.rng.random((len(one), 1), np.float32)


class TextThief(Thief):
    @cached_property
    def vocabulary(self) -> np.ndarray:
        return np.array(sorted({w for text in self.rows for w in text.split()}), object)

    def synthetic(self, n: int) -> np.ndarray:
        """Random words from the dictionary."""
        return self.perturb(self.natural(n), 1)

    def perturb(self, rows: np.ndarray, size: float) -> np.ndarray:
        def swap(words: np.ndarray) -> str:
            others = self.rng.choice(self.vocabulary, len(words))
            return " ".join(np.where(self.rng.random(len(words)) < size, others, words))

        return np.array([swap(np.array(text.split(), object)) for text in rows], object)

    def between(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        def splice(start: list[str], end: list[str], cut: float) -> str:
            return " ".join(start[: int(cut * len(start))] + end[int(cut * len(end)) :])

        cuts = self.rng.random(len(one))
        texts = [splice(a.split(), b.split(), c) for a, b, c in zip(one, other, cuts, strict=True)]
        return np.array(texts, object)


STRATEGIES = (
    "natural",
    "half_the_classes",
    "one_class",
    "foreign",
    "flood",
    "augment",
    "blend",
    "synthetic",
)
