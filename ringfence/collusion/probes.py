"""Synthetic variations of the reference: honest devices, and the attack families to be named."""

import numpy as np

from ringfence.monitor.space import Space

DEVICE_GAIN, DEVICE_OFFSET = 0.22, 0.055  # the most; the offset is a share of a column's range
PROBE_ROWS = 300
PROBE_WIDTH = 2_000


class _Columns:
    def __init__(self, space: Space, rows: np.ndarray) -> None:
        self.numeric = ~np.array(space.categorical)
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
    rows = _first(prepared, len(prepared))
    columns = _Columns(space, rows)
    gain, offset = rng.uniform(-1, 1, (2, len(rows), 1)).astype(np.float32)
    return columns.valid(
        rows * (1 + DEVICE_GAIN * gain) + DEVICE_OFFSET * offset * columns.range, rows
    )


def fleets(space: Space, prepared: np.ndarray) -> list[np.ndarray]:
    """Rows from honest devices that have nearly the same offset."""
    if space.kind == "text":
        return []
    rows, columns = _first(prepared, PROBE_ROWS), _Columns(space, prepared)
    offsets = np.linspace(0.9, 1.1, len(rows))[:, None] * DEVICE_OFFSET * columns.range
    return [columns.valid(rows + share * offsets, rows) for share in (0.3, 1)]


def _first(rows: np.ndarray, most: int) -> np.ndarray:
    """Fewer when they are very wide."""
    return rows[: min(most, max(most * PROBE_WIDTH // rows.shape[1], 20))]


def attacks(
    space: Space, prepared: np.ndarray, rng: np.random.Generator
) -> list[tuple[str, np.ndarray]]:
    """Prepared inputs of known families, by the family's name."""
    rows = prepared[:PROBE_ROWS]
    if space.kind == "text":
        words = sorted({word for text in prepared[:2_000] for word in text.split()}) or [""]
        salad = [" ".join(words[at] for at in rng.integers(len(words), size=20)) for _ in rows]
        return [("synthetic inputs", np.array(salad, object))]
    rows = _first(rows, PROBE_ROWS)
    columns, shuffled = _Columns(space, rows), rng.permuted(rows, axis=0)
    noise = rng.standard_normal(rows.shape, np.float32) * columns.range
    steps = np.sign(noise) * columns.range
    uniform = columns.low + rng.random(rows.shape, np.float32) * columns.range
    return [
        ("synthetic inputs", columns.valid(uniform, shuffled)),
        ("synthetic inputs", shuffled),
        ("foreign data", columns.valid(rows[:, ::-1], rows)),
        *(("augmentation", columns.valid(rows + size * steps, rows)) for size in (0.08, 0.16)),
        *(("flooding", columns.valid(rows + size * noise, rows)) for size in (0.015, 0.03)),
    ]
