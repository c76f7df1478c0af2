"""How surprising a row's columns are, each beside the column that it follows most closely.

Small steps on every pixel, as augmentation takes, hardly move a row but roughen it everywhere.
"""

import msgspec
import numpy as np

PAIRS = 256
BINS = 16  # coarse enough to let a sensor's noise pass
SENSOR, ADDED = 0.01, (0.04, 0.09)  # sizes of noise, as shares of the values' range
NOISED_ROWS = 2_000
UNIT = 2**-10  # the tables hold small integers, to keep a profile within one Kafka message


class Texture(msgspec.Struct, frozen=True, eq=False):
    columns: np.ndarray  # the partners, then the columns judged
    gain: float  # from values to bins
    surprise: np.ndarray  # pairs x BINS x BINS, flattened
    noisiness: np.ndarray  # likewise: the log odds that noise was added
    starts: np.ndarray  # of each pair in both

    @classmethod
    def fit(cls, rows: np.ndarray) -> Texture:
        spans = np.ptp(rows, axis=0)
        busy = np.flatnonzero(spans >= 0.9 * np.median(spans))
        centred = rows[:, busy] - rows.mean(0)[busy]
        centred /= np.linalg.norm(centred, axis=0) + 1e-6
        judged = np.random.default_rng(0).permutation(len(busy))[:PAIRS]
        likeness = np.abs(centred[:, judged].T @ centred)
        likeness[np.arange(len(judged)), judged] = -1
        columns = busy[np.concatenate([likeness.argmax(1), judged])]
        span = float(np.median(np.ptp(rows[:, columns], axis=1))) or 1.0
        starts = np.arange(len(judged), dtype=np.int32) * BINS**2
        # The last bin takes the top fifth, which a brighter device saturates.
        blank = cls(columns, 1.2 * BINS / span, np.empty(0), np.empty(0), starts)
        cells = blank._cells(rows)
        counts = blank._count(cells).reshape(-1, BINS)
        surprise = -np.log(counts / counts.sum(1, keepdims=True)).ravel()
        surprise /= 2 * surprise[cells].sum(1).std() + 1
        odds = blank._odds_of_noise(rows[:NOISED_ROWS])
        odds /= abs(np.median(odds[cells].sum(1))) + 4  # so a row at even odds is still allowed
        surprise, odds = np.round(np.array([surprise, odds]) / UNIT).astype(np.int16)
        return msgspec.structs.replace(blank, surprise=surprise, noisiness=odds)

    def gauges(self, rows: np.ndarray) -> list[np.ndarray]:
        cells = self._cells(rows)
        tables = self.surprise, self.noisiness
        return [np.add.reduce(by.take(cells), 1, np.float32) * UNIT for by in tables]

    def _odds_of_noise(self, rows: np.ndarray) -> np.ndarray:
        """Unlike surprise, these tell a noised row from one that is rich in detail."""
        rng, low, high = np.random.default_rng(0), rows.min(), rows.max()
        noise = rng.standard_normal(rows.shape, np.float32) * (high - low)
        sizes = rng.uniform(*ADDED, (len(rows), 1)).astype(np.float32)
        added = sizes * noise, sizes * np.sign(noise) * (high - low)
        noised, honest = (
            sum(self._count(self._cells((rows + one).clip(low, high))) for one in changes)
            for changes in (added, (0, SENSOR * noise))
        )
        return np.asarray(np.log(noised / honest))

    def _count(self, cells: np.ndarray) -> np.ndarray:
        return np.bincount(cells.ravel(), minlength=len(self.starts) * BINS**2) + 0.3

    def _cells(self, rows: np.ndarray) -> np.ndarray:
        values = rows.take(self.columns, axis=1)
        values -= np.minimum.reduce(values, axis=1, keepdims=True)  # allows a brighter device
        values *= self.gain
        last = np.full(len(self.columns), BINS - 1, values.dtype)  # much faster than a scalar
        bins = np.minimum(values, last, out=values).astype(np.uint8)
        return pair_cells(bins, self.starts)


def pair_cells(bins: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Places in a table of pairs x BINS x BINS, from the partners' bins and then the judged."""
    count = len(starts)
    return starts + (bins[:, :count] * BINS + bins[:, count:])
