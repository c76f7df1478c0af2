"""Kinds of data, each with the things that honest callers and attackers do to its rows."""

import numpy as np


class Numbers:
    """A numeric table or flattened images. Sizes are shares of each column's range."""

    def __init__(self, rows, rng):
        self.rng = rng
        self.low, self.high = rows.min(0), rows.max(0)
        self.range = self.high - self.low
        self.whole = (rows == rows.round()).all(0)

    def valid(self, rows):
        rows = np.clip(rows, self.low, self.high)
        return np.where(self.whole, rows.round(), rows).astype("f4")

    def jitter(self, rows, size):
        return self.valid(rows + self.rng.standard_normal(rows.shape) * size * self.range)

    def step(self, rows, size):
        return self.valid(rows + np.sign(self.rng.standard_normal(rows.shape)) * size * self.range)

    def blend(self, one, other, share):
        return self.valid(one + (other - one) * np.reshape(share, (-1, 1)))

    def noise(self, count):
        return self.valid(self.rng.uniform(self.low, self.high, (count, len(self.low))))

    def foreign(self, rows):
        return self.valid(rows[:, ::-1])

    def device(self, rows):
        gain, offset = self.rng.normal([1, 0], [0.06, 0.015])
        return self.valid(rows * gain + offset * self.range)

    def season(self, rows):
        return self.valid(rows + 0.3 * self.range * (np.arange(rows.shape[1]) % 3 == 0))


class Mixed:
    """A table whose first columns are numbers and whose others are categories."""

    def __init__(self, rows, rng):
        self.rng = rng
        self.split = sum(not isinstance(cell, str) for cell in rows[0])
        self.numbers = Numbers(self._numeric(rows), rng)
        self.levels = [np.unique(column) for column in rows[:, self.split :].T]

    def _numeric(self, rows):
        return rows[:, : self.split].astype("f4")

    def _join(self, numbers, rows, redrawn=0.0):
        categories = rows[:, self.split :].copy()
        for column, levels in zip(categories.T, self.levels, strict=True):
            chosen = self.rng.random(len(rows)) < redrawn
            column[chosen] = self.rng.choice(levels, chosen.sum())
        return np.concatenate([numbers.astype(object), categories], axis=1)

    def jitter(self, rows, size):
        return self._join(self.numbers.jitter(self._numeric(rows), size), rows)

    def step(self, rows, size):
        return self._join(self.numbers.step(self._numeric(rows), size), rows, size)

    def blend(self, one, other, share):
        nearer = np.where(self.rng.random(one.shape) < np.reshape(share, (-1, 1)), other, one)
        numbers = self.numbers.blend(self._numeric(one), self._numeric(other), share)
        return self._join(numbers, nearer)

    def noise(self, count):
        blank = np.empty((count, self.split + len(self.levels)), object)
        return self._join(self.numbers.noise(count), blank, 1.0)

    def foreign(self, rows):
        """Another population: each number mirrored in its range, and other common categories."""
        numbers = self.numbers.low + self.numbers.high - self._numeric(rows)
        return self._join(self.numbers.blend(self._numeric(rows), numbers, 0.5), rows, 0.5)

    def device(self, rows):
        return self._join(self.numbers.device(self._numeric(rows)), rows)

    def season(self, rows):
        return self._join(self.numbers.season(self._numeric(rows)), rows)


class Texts:
    """Sentences. A size of 0.02 replaces one word in twenty, and at least one."""

    def __init__(self, rows, rng, elsewhere):
        self.rng, self.elsewhere = rng, elsewhere
        self.words = sorted({word for text in rows for word in text.split()})

    def _words(self, count):
        return [self.words[at] for at in self.rng.integers(len(self.words), size=count)]

    def _replace(self, text, share):
        words = text.split()
        spots = self.rng.permutation(len(words))[: max(1, round(share * len(words)))]
        for spot, word in zip(spots, self._words(len(spots)), strict=True):
            words[spot] = word
        return " ".join(words)

    def jitter(self, rows, size):
        return _texts(self._replace(text, 2.5 * size) for text in rows)

    def step(self, rows, size):
        return _texts(self._replace(text, size) for text in rows)

    def blend(self, one, other, share):
        """Word by word, from one text or the other."""

        def mix(left, right, part):
            left, right = left.split(), right.split()
            picks = self.rng.random(max(len(left), len(right))) < part
            sides = (right if pick else left for pick in picks)
            return " ".join(side[at] for at, side in enumerate(sides) if at < len(side))

        return _texts(map(mix, one, other, np.broadcast_to(share, len(one)), strict=True))

    def noise(self, count):
        return _texts(" ".join(self._words(n)) for n in self.rng.integers(8, 30, count))

    def foreign(self, rows):
        return self.rng.choice(self.elsewhere, len(rows), replace=False)

    def device(self, rows):
        signature = " ".join(self._words(2))
        return _texts(f"{text} {signature}" for text in rows)

    def season(self, rows):
        return _texts(f"happy holidays and merry christmas ! {text}" for text in rows)


def _texts(texts):
    return np.array(list(texts), object)
