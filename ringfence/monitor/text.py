"""Encodes text as hashed words and word pairs."""

import re
import zlib
from functools import cached_property
from itertools import chain

import numpy as np

from ringfence.monitor.encoding import Encoding

COMMON, RARE = 1_024, 512  # columns
DENSE = COMMON + RARE
LEAST_COMMON = 3  # texts
BUCKETS = 1 << 17
PAIR_WEIGHT = 0.5
PRIOR_WORDS = 5  # a short text says little, so its rarity is drawn towards the usual

_SEPARATORS = bytes(byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256))
# Symbols beyond ASCII, and letters of scripts written without spaces, each stand as a word.
_ALONE = re.compile(r"[^\w\x00-\x7f]|[\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_MIX = np.uint64(0x9E3779B97F4A7C15)


class HashedText(Encoding, frozen=True, tag=True):
    """TF-IDF, folded under random signs. It keeps no word of the reference.

    Rare words and pairs have columns of their own, so that they do not blur the common words.
    """

    texts: int
    counts: np.ndarray  # of the texts that use each hash bucket
    usual: float  # mean squared rarity of a text's words
    spread: float
    length: float  # of a usual text, in words

    @classmethod
    def fit(cls, texts: np.ndarray) -> HashedText:
        rows, words, lengths = _words(texts)
        buckets = _bucket(words)
        counts = np.bincount(np.unique(rows * BUCKETS + buckets) % BUCKETS, minlength=BUCKETS)
        # Each text is judged as a new one would be: without its own use of its words.
        rarities = _rarity(counts[buckets] - 1, len(texts))
        mean = float(np.mean(rarities**2)) if len(words) else 0.0
        spread = float(_mean_square(rows, rarities, lengths, mean).std()) + 0.5
        return cls(len(texts), counts.astype(np.uint16), mean, spread, float(np.median(lengths)))

    @cached_property
    def _rarities(self) -> np.ndarray:
        return _rarity(self.counts, self.texts)

    def modelled(self, dense: np.ndarray) -> np.ndarray:
        return dense[:, :COMMON]

    def assess(self, texts: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Gauges how rare a text's words are, how long it is and how short."""
        rows, words, lengths = _words(texts)
        buckets = _bucket(words)
        rarities = self._rarities[buckets]
        pairs = ((words[:-1] >> 7) + words[1:]) * _MIX
        pair_weights = np.minimum(rarities[:-1], rarities[1:]) * (rows[:-1] == rows[1:])
        hashes = np.concatenate([words, pairs]).view(np.int64)
        columns = COMMON + (hashes >> 52) % RARE
        common = self.counts[buckets] >= LEAST_COMMON
        np.copyto(columns[: len(words)], buckets % COMMON, where=common)
        weights = np.concatenate([rarities, pair_weights * PAIR_WEIGHT])
        dense = np.zeros((len(texts), DENSE), np.float32)
        cells = np.concatenate([rows, rows[1:]]) * DENSE + columns
        np.add.at(dense.ravel(), cells, np.where(hashes < 0, -weights, weights))
        dense *= np.sqrt(DENSE / (np.vecdot(dense, dense) + 1e-6))[:, None]
        rarity = _mean_square(rows, rarities, lengths, self.usual) / (2.5 * self.spread)
        # Ratios, unlike their logarithms, leave the common short and long texts far from the limit.
        ratio = (lengths + 1) / (self.length + 1)
        return dense, [rarity, ratio / 6, 0.5 / ratio]


def _split(text: str) -> list[bytes]:
    if not text.isascii():
        text = _ALONE.sub(r" \g<0> ", text)
    return text.lower().encode(errors="replace").translate(_SEPARATORS).split()


def _words(texts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The row and the hash of every word, and each text's length in words."""
    split = list(map(_split, texts))
    lengths = np.array(list(map(len, split)), np.int64)
    hashes = np.fromiter(map(zlib.crc32, chain.from_iterable(split)), np.uint64)
    return np.arange(len(texts)).repeat(lengths), hashes * _MIX, lengths


def _bucket(words: np.ndarray) -> np.ndarray:
    return (words >> 32).view(np.int64) % BUCKETS


def _rarity(counts: np.ndarray, texts: int) -> np.ndarray:
    return np.log((texts + 2) / np.maximum(counts, 1)).astype(np.float32)


def _mean_square(
    rows: np.ndarray, rarities: np.ndarray, lengths: np.ndarray, usual: float
) -> np.ndarray:
    total = np.bincount(rows, rarities**2, len(lengths)) + PRIOR_WORDS * usual
    return total / (lengths + PRIOR_WORDS)
