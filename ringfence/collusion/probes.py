"""Synthetic variations of the reference: honest devices, and the attack families to be named."""

import numpy as np

from ringfence.monitor.space import Space

DEVICE_GAIN, DEVICE_OFFSET = 0.22, 0.055  # the most; the offset is a share of a column's range
PROBE_ROWS = 300
PROBE_CELLS = 10_000_000


class _Columns:
    def __init__(self, space: Space, rows: np.ndarray) -> None:
        self.rows, self.numeric = rows, ~np.array(space.categorical)
        self.low, self.high = np.fmin.reduce(rows), np.fmax.reduce(rows)
        self.range = self.high - self.low
        self.whole = (rows[:500] == rows[:500].round()).all(0)

    def valid(self, changed: np.ndarray, original: np.ndarray) -> np.ndarray:
        changed = changed.clip(self.low, self.high)
        changed = np.where(self.whole, changed.round(), changed)
        return np.where(self.numeric, changed, original).astype(np.float32)


def from_devices(space: Space, prepared: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The first rows again, each with the gain and offset of some honest caller's device."""
    if space.kind == "text":
        return prepared[:0]
    rows = prepared[: max(PROBE_CELLS // prepared.shape[1], 20)]
    columns = _Columns(space, rows)
    gain, offset = rng.uniform(-1, 1, (2, len(rows), 1)).astype(np.float32)
    return columns.valid(
        rows * (1 + DEVICE_GAIN * gain) + DEVICE_OFFSET * offset * columns.range, rows
    )


def attacks(
    space: Space, prepared: np.ndarray, rng: np.random.Generator
) -> list[tuple[str, np.ndarray]]:
    """Prepared inputs of known families, by the family's name."""
    rows = prepared[:PROBE_ROWS]
    if space.kind == "text":
        words = sorted({word for text in prepared[:2_000] for word in text.split()}) or [""]
        salad = [" ".join(words[at] for at in rng.integers(len(words), size=20)) for _ in rows]
        return [("synthetic inputs", np.array(salad, object))]
    rows = rows[: max(PROBE_CELLS // 10 // rows.shape[1], 20)]
    columns, shuffled = _Columns(space, rows), rng.permuted(rows, axis=0)
    noise = rng.standard_normal(rows.shape, np.float32) * columns.range
    uniform = columns.low + rng.random(rows.shape, np.float32) * columns.range
    return [
        ("synthetic inputs", columns.valid(uniform, shuffled)),
        ("synthetic inputs", shuffled),
        ("augmentation", columns.valid(rows + 0.15 * np.sign(noise) * columns.range, rows)),
        ("flooding", columns.valid(rows + 0.03 * noise, rows)),
    ]
