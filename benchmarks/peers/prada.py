"""PRADA (Juuti et al. 2019): an honest account's distances between queries look normal."""

from collections import defaultdict

import numpy as np
from scipy.stats import shapiro

from benchmarks.peers.victim import Victim

LEAST_DISTANCES = 100


class _Account:
    def __init__(self):
        self.kept, self.gaps, self.limits = defaultdict(list), defaultdict(list), defaultdict(float)
        self.distances = []

    def normality(self, row, label):
        """Add a query. Returns the Shapiro-Wilk statistic, once there are enough distances."""
        kept = self.kept[label]
        if not kept:
            kept.append(row)
            return 1.0
        distance = np.linalg.norm(np.array(kept) - row, axis=1).min()
        self.distances.append(distance)
        if distance > self.limits[label]:
            kept.append(row)
            gaps = self.gaps[label]
            gaps.append(distance)
            self.limits[label] = max(self.limits[label], np.mean(gaps) - np.std(gaps))
        if len(self.distances) <= LEAST_DISTANCES:
            return 1.0
        distances = np.array(self.distances)
        distances = distances[np.abs(distances - distances.mean()) <= 3 * distances.std()]
        return shapiro(distances).statistic if np.ptp(distances) else 0.0


class Prada:
    def __init__(self, reference, classes):
        self._victim = Victim(reference, classes)
        # The paper tunes its threshold for each data set. Here it is the lowest that the
        # reference reaches when dealt out to accounts of 200 queries.
        accounts = defaultdict(_Account)
        rows = enumerate(zip(reference, self._victim.look(reference)[1], strict=True))
        self._threshold = min(accounts[at // 200].normality(*row) for at, row in rows)

    def scan(self, accounts, inputs):
        states, flagged = defaultdict(_Account), {}
        labels = self._victim.look(inputs)[1].tolist()
        for at, (account, row, label) in enumerate(zip(accounts, inputs, labels, strict=True)):
            if account not in flagged and states[account].normality(row, label) < self._threshold:
                flagged[account] = at
        return flagged
