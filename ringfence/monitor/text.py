"""Encodes text as hashed words and word pairs, with numpy alone."""

import msgspec
import numpy as np

DENSE = 1_024
TABLE_BITS = 18
_MIX = np.uint64(0x9E3779B97F4A7C15)
_WEIGHTS = np.random.PCG64(1).random_raw(32) | np.uint64(1)
_IN_WORD = np.array([chr(byte).isalnum() or byte > 127 for byte in range(256)])


class HashedText(msgspec.Struct, frozen=True, eq=False, tag=True):
    counts: np.ndarray  # uint8: how often the reference used each hash

    @classmethod
    def fit(cls, texts: np.ndarray) -> "HashedText":
        _, hashes = _grams(texts)
        counts = np.bincount(
            (hashes >> (64 - TABLE_BITS)).view(np.int64), minlength=1 << TABLE_BITS
        )
        return cls(np.minimum(counts, 255).astype(np.uint8))

    def encode(self, texts: np.ndarray) -> np.ndarray:
        rows, hashes = _grams(texts)
        slots = ((hashes >> 32) % DENSE).view(np.int64)
        signs = ((hashes >> 31) & 1) * 2.0 - 1
        dense = np.bincount(rows * DENSE + slots, signs, len(texts) * DENSE).reshape(-1, DENSE)
        dense = dense / np.sqrt(np.maximum(np.vecdot(dense, dense), 1) / DENSE)[:, None]
        return dense.astype(np.float32)


def _grams(texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parts = [text.lower().encode(errors="replace") for text in texts]
    data = np.frombuffer(b" ".join([b"", *parts, b""]), np.uint8)
    inside = _IN_WORD[data]
    begins = inside[1:] & ~inside[:-1]
    starts = np.flatnonzero(begins) + 1
    at = np.flatnonzero(inside)
    offsets = at - starts[np.cumsum(begins)[at - 1] - 1]
    words = np.add.reduceat(data[at] * _WEIGHTS[offsets & 31], np.flatnonzero(offsets == 0))
    rows = np.searchsorted(np.cumsum([len(part) + 1 for part in parts]), starts)
    return rows, (words ^ (words >> 29)) * _MIX
