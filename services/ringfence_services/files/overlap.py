"""Whether two files that must hold different records were cut from the same ones."""

import numpy as np

DISTINCT = 0.9  # of the rows; with fewer, two files share many by chance


def mostly_within(rows: np.ndarray, others: np.ndarray) -> bool:
    known = set(map(_digest, others))
    shared = sum(_digest(row) in known for row in rows)
    return len(known) > DISTINCT * len(others) and 2 * shared > len(rows)


def _digest(row: np.ndarray | str) -> int:
    if not isinstance(row, np.ndarray):
        return hash(row)
    return hash(repr(row.tolist()) if row.dtype == object else row.tobytes())
