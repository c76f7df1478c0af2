"""How surprising a row's columns are, each beside the column that it follows most closely.

Small steps on every pixel, as augmentation takes, hardly move a row but roughen it everywhere.
"""

import msgspec
import numpy as np

PAIRS = 256
BINS = 16  # coarse enough to let a sensor's noise pass


class Texture(msgspec.Struct, frozen=True, eq=False):
    columns: np.ndarray  # the partners, then the columns judged
    gain: float  # from values to bins
    surprise: np.ndarray  # pairs x BINS x BINS, flattened
    starts: np.ndarray  # of each pair in `surprise`

    @classmethod
    def fit(cls, rows: np.ndarray) -> "Texture":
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
        blank = cls(columns, 1.2 * BINS / span, np.empty(0), starts)
        cells = blank._cells(rows)
        counts = np.bincount(cells.ravel(), minlength=len(judged) * BINS**2).reshape(-1, BINS) + 0.3
        surprise = -np.log(counts / counts.sum(1, keepdims=True)).ravel()
        surprise /= 2 * surprise[cells].sum(1).std() + 1
        return msgspec.structs.replace(blank, surprise=surprise.astype(np.float32))

    def gauge(self, rows: np.ndarray) -> np.ndarray:
        return np.add.reduce(self.surprise.take(self._cells(rows)), axis=1)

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
