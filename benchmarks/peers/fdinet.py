"""After FDINet (Yao et al., arXiv 2306.11338): hidden features' distances to class anchors.

A classifier on those distances marks queries, and a vote over an account's last 50 flags it.
Its second stage, which groups the flagged accounts, is left out: it flags no further account.
"""

from collections import defaultdict, deque

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import euclidean_distances

from benchmarks.peers.victim import Victim

ANCHORS = 20
VOTE = 50


class FDINet:
    def __init__(self, reference, classes):
        self._victim = Victim(reference, classes)
        layers, labels = self._victim.look(reference)
        self._anchors = {}
        for label in np.unique(labels):
            chosen = np.resize(np.flatnonzero(labels == label), ANCHORS)
            self._anchors[label] = [layer[chosen] for layer in layers]
        # The paper trains against auxiliary data. Here that is noise, shuffled and stepped rows.
        rng, low, high = np.random.default_rng(0), reference.min(0), reference.max(0)
        uniform, shuffled, stepped = np.array_split(reference, 3)
        attacks = np.concatenate(
            [
                rng.uniform(low, high, uniform.shape),
                rng.permuted(shuffled, axis=0),
                (stepped + 0.1 * (high - low) * rng.choice([-1, 1], stepped.shape)).clip(low, high),
            ]
        )
        distortions = self._distortions(np.concatenate([reference, attacks], dtype="f4"))
        self._judge = HistGradientBoostingClassifier(max_iter=50, random_state=0)
        self._judge.fit(distortions, np.arange(len(distortions)) >= len(reference))

    def _distortions(self, rows):
        layers, labels = self._victim.look(rows)
        found = np.zeros((len(rows), len(layers) * ANCHORS), "f4")
        for label, anchors in self._anchors.items():
            if (chosen := labels == label).any():
                pairs = zip(layers, anchors, strict=True)
                found[chosen] = np.hstack([euclidean_distances(h[chosen], a) for h, a in pairs])
        return found

    def scan(self, accounts, inputs):
        marks = self._judge.predict(self._distortions(inputs)).tolist()
        votes, flagged = defaultdict(lambda: deque(maxlen=VOTE)), {}
        for at, (account, mark) in enumerate(zip(accounts, marks, strict=True)):
            recent = votes[account]
            recent.append(mark)
            if len(recent) == VOTE and 2 * sum(recent) > VOTE:
                flagged.setdefault(account, at)
        return flagged
