"""Blacklight (Li et al. 2022): fingerprints of quantised windows, in one index of all queries.

It judges queries. Here an account is flagged at its third that matches another account's.
"""

from collections import Counter, defaultdict

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

LEVELS = 256 / 50  # its quantisation step is 50, of a pixel's 256
WINDOW = 50
KEPT, MATCHES = 50, 25
STRIKES = 3
POSTINGS = 32  # the latest queries kept for each hash


class Blacklight:
    def __init__(self, reference, classes):
        self._low = reference.min(0)
        self._step = np.maximum(np.ptp(reference, axis=0), 1e-9) / LEVELS
        window = min(WINDOW, max(reference.shape[1] // 2, 1))
        # A salted linear hash stands in for its SHA-3, which only makes it faster.
        self._salt = np.random.default_rng(0).integers(1, 2**63, window, np.uint64)

    def _fingerprints(self, rows):
        quantised = ((rows - self._low) / self._step).clip(0).astype(np.uint64)
        hashes = sliding_window_view(quantised, len(self._salt), axis=1) @ self._salt
        return np.sort(hashes, axis=1)[:, -KEPT:].tolist()

    def scan(self, accounts, inputs):
        index, strikes, flagged = defaultdict(list), Counter(), {}
        for start in range(0, len(inputs), 1_024):
            for at, hashes in enumerate(self._fingerprints(inputs[start : start + 1_024]), start):
                account, matches = accounts[at], Counter()
                for value in set(hashes):
                    matches.update(index[value][-POSTINGS:])
                    index[value].append(at)
                needed = MATCHES * len(hashes) / KEPT
                if any(n > needed and accounts[row] != account for row, n in matches.items()):
                    strikes[account] += 1
                    if strikes[account] == STRIKES:
                        flagged[account] = at
        return flagged
