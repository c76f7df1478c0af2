"""Array idioms that let a whole batch be read at once, as if row by row."""

from typing import Any

import numpy as np


def grown(array: np.ndarray, size: int, fill: Any = 0) -> np.ndarray:
    """`array` with room for at least `size` entries."""
    if size <= len(array):
        return array
    larger = np.full((max(size, len(array) * 3 // 2), *array.shape[1:]), fill, array.dtype)
    larger[: len(array)] = array
    return larger


def earlier(keys: np.ndarray) -> np.ndarray:
    """For each small non-negative key, the position of the last equal one before it, or -1."""
    bits = len(keys).bit_length()
    packed = np.sort(keys << bits | np.arange(len(keys)))
    keys, places = packed >> bits, packed & (1 << bits) - 1
    before = np.full(len(keys), -1)
    repeats = np.flatnonzero(keys[1:] == keys[:-1])
    before[places[repeats + 1]] = places[repeats]
    return before


def count_in(counts: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Add each key to `counts`. Returns how often it had been counted before."""
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    before = counts[keys]
    before[order] += np.arange(len(keys)) - ordered.searchsorted(ordered)
    counts[keys] = before + 1  # of repeated indices, the last is assigned last
    return before


def not_earlier(size: int) -> np.ndarray:
    """Added to a matrix of scores, it leaves each row only the rows before it."""
    return np.triu(np.full((size, size), -np.inf, np.float32))


def swap_latest(table: np.ndarray, buckets: np.ndarray, start: int) -> np.ndarray:
    """Put each row's slot in its buckets, and return the slots that it displaces."""
    count, width = buckets.shape
    flat = buckets.ravel()
    displaced = table[flat]
    if count > 1:
        before = earlier(flat)
        displaced = np.where(before < 0, displaced, start + before // width)
    table[flat] = np.arange(start, start + count).repeat(width)
    return displaced.reshape(count, width)
