"""How surprising a table's values are, each beside the column that predicts it best.

Distances say little about categories and grades: any combination of them is near some real row.
"""

import msgspec
import numpy as np

from ringfence.monitor.texture import BINS, pair_cells

MAX_COLUMNS = 64
STEPS = 11  # across a numeric column's range
PRIOR_ROWS = 8  # that each bin of a partner borrows from the whole column
LEAST_ROWS, SAMPLE = 200, 4_000


class Agreement(msgspec.Struct, frozen=True, eq=False):
    columns: np.ndarray  # the partners, then the columns judged
    gain: np.ndarray  # from values to bins
    shift: np.ndarray
    surprise: np.ndarray  # judged columns x BINS x BINS, flattened
    starts: np.ndarray  # of each judged column in `surprise`

    @classmethod
    def fit(cls, rows: np.ndarray, categories: list[int]) -> Agreement | None:
        """None for a small table, or one of fine-grained numbers alone."""
        rows = rows[:SAMPLE, :MAX_COLUMNS]
        count, distinct = rows.shape[1], np.array([len(np.unique(column)) for column in rows.T])
        coded = np.isin(np.arange(count), categories)
        if count < 2 or len(rows) < LEAST_ROWS or not (coded | (distinct <= STEPS)).any():
            return None
        low, high = np.nan_to_num([np.fmin.reduce(rows), np.fmax.reduce(rows)]).astype(float)
        gain = np.where(coded, 1, np.minimum(distinct - 1, STEPS) / np.maximum(high - low, 1e-9))
        gain, shift = np.array([gain, np.where(coded, 1.5, 1.5 - low * gain)], np.float32)
        hot = _bins(rows, gain, shift)[:, :, None] == np.arange(BINS)
        hot = hot.reshape(len(rows), -1).astype(np.float32)
        joint = (hot.T @ hot).reshape(count, BINS, count, BINS)
        prior = PRIOR_ROWS * (hot.mean(0) + 0.2 / len(rows)).reshape(count, BINS)
        given = joint.sum(3, keepdims=True) + PRIOR_ROWS
        # Each row is left out of its own prediction, or the most varied column would always win.
        fits = (joint * np.log((np.maximum(joint - 1, 0) + prior) / (given - 1))).sum((1, 3))
        np.fill_diagonal(fits, -np.inf)
        partners, judged = fits.argmax(0), np.arange(count)
        chances = ((joint + prior) / given)[partners, :, judged]
        surprise = -np.log(chances)
        surprise[..., 0] = (chances * surprise).sum(2)  # a missing value says nothing
        surprise = surprise.ravel()
        columns = np.r_[partners, judged]
        raw = cls(columns, gain[columns], shift[columns], surprise, judged * BINS**2)
        return msgspec.structs.replace(raw, surprise=surprise / (2 * raw.gauge(rows).std() + 1))

    def gauge(self, rows: np.ndarray) -> np.ndarray:
        bins = _bins(rows.take(self.columns, 1), self.gain, self.shift)
        return np.add.reduce(self.surprise.take(pair_cells(bins, self.starts)), axis=1)


def _bins(values: np.ndarray, gain: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """The first takes missing values, and those below the column's range."""
    return np.minimum(np.fmax(values * gain + shift, 0), BINS - 1).astype(np.uint8)
