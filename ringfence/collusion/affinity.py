"""Evidence from accounts whose rows keep landing in one group's clumps.

In a dense table no single near-copy means much, so now and then all recent rows are reviewed
together. Each coalition is a group. One more is made of the free accounts that lean towards each
other most, and is refined from review to review, as in a power iteration.
"""

from typing import NamedTuple

import msgspec
import numpy as np

from ringfence.collusion.census import Census
from ringfence.collusion.closeness import Closeness
from ringfence.collusion.columns import grown
from ringfence.collusion.docket import Docket
from ringfence.collusion.neighbours import BATCH
from ringfence.collusion.overlap import Overlap
from ringfence.collusion.vicinity import REVIEWS, WINDOW, Vicinity
from ringfence_schemas.decisions import Evidence

REST = 2.0  # seconds between reviews, so that a busy service has only a sample of its rows read
COALITIONS = 4  # at each review, in turn
REFINEMENTS = 3
JOINING = 4.0  # decades; the rest of the proof is that the group exists, and is clumped
FOUNDERS = 3
PARTNERS = 3
KINDRED = 0.5  # groups whose evidence is in this ratio may be one ring
# Leanings over which an account joins the suspects, and stops speaking for the population.
SUSPECT, DOUBTED = (1.5, 6.0), (1.5, 3.5)
MOST_DOUBTED = 0.25  # of the rows
FADING = 0.95  # an accused suspect still points the way to the rest, for a while
SUMMARY = "Their inputs fall in the same small clumps, all over the data, and others' do not."


class _Verdict(NamedTuple):
    """On one group, by account."""

    members: np.ndarray
    evidence: np.ndarray
    proved: np.ndarray


class Affinity(msgspec.Struct):
    model: str
    vicinity: Vicinity = msgspec.field(default_factory=Vicinity)
    # By account, at the last review: towards the suspects, and the most towards any coalition.
    leanings: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 2), np.float32))
    turn: int = 0
    reviewed_at: float = 0.0

    def is_due(self, rows: int, ts: float) -> bool:
        enough = (rows - self.vicinity.rows) * REVIEWS >= min(rows, WINDOW)
        return enough and rows % BATCH == 0 and abs(ts - self.reviewed_at) >= REST

    def review(
        self, rows: int, ts: float, overlap: Overlap, closeness: Closeness, docket: Docket
    ) -> None:
        self.reviewed_at = ts
        window = self.vicinity.extend(rows, overlap.neighbours, closeness, docket.accused)
        window.records["telling"] &= ~overlap.openings.are_tries(window.slots)
        census = Census(window, docket.accused, overlap.copies_are_rare)
        if not len(census):
            return
        self.leanings = grown(self.leanings, len(docket.names))
        mutual, drawn = self.leanings[census.accounts].T
        trust = _trust(np.maximum(mutual, drawn), census)
        drawn, verdicts = np.zeros(len(mutual)), []
        for members in self._coalitions(census, docket):
            ranks = census.ranks(members, trust)
            np.maximum(drawn, census.leanings(ranks, trust), out=drawn)
            verdicts.append(_judge(census, members, ranks, docket))

        fading = FADING * mutual * census.accused
        for _ in range(REFINEMENTS):
            suspects, trust = np.interp(mutual, SUSPECT, (0, 1)), _trust(mutual, census)
            ranks = census.ranks(suspects + 1e-3 * ~census.accused, trust)
            mutual = census.leanings(ranks, trust) + fading
        _, evidence, proved = _judge(census, np.asarray(suspects > 0.25), ranks, docket)
        mutual[(evidence >= JOINING) & ~proved] = 0  # they would hide any ring behind them
        if np.count_nonzero(members := proved | (fading > DOUBTED[1])) >= FOUNDERS:
            verdicts.append(_Verdict(members, evidence, proved))
        self.leanings[census.accounts] = np.column_stack([mutual, drawn])
        overlap.accused[self._accuse(census, verdicts, docket, ts)] = True

    def _coalitions(self, census: Census, docket: Docket) -> list[np.ndarray]:
        """Who is in each of those whose turn it is. Timing alone says nothing about inputs."""
        names = np.full(len(census.accounts), "", object)
        names[census.accused] = [docket.coalition_of(a) for a in census.accounts[census.accused]]
        groups = (docket.book.groups[name] for name in sorted(set(names[census.accused]) - {""}))
        ids = [group.id for group in groups if group.evidence.keys() & {"overlap", "deviation"}]
        self.turn += COALITIONS
        return [
            names == ids[(self.turn + at) % len(ids)] for at in range(min(COALITIONS, len(ids)))
        ]

    def _accuse(
        self, census: Census, verdicts: list[_Verdict], docket: Docket, ts: float
    ) -> list[int]:
        if not any(verdict.proved.any() for verdict in verdicts):
            return []
        strengths = np.max([verdict.evidence * verdict.proved for verdict in verdicts], axis=0)
        proved = strengths > 0
        partners: dict[int, list[int]] = {
            account: [] for account in census.accounts[proved].tolist()
        }
        for members, evidence, _ in verdicts:
            kindred = proved & (evidence >= KINDRED * strengths)
            for account, nearest in census.beside(kindred, members).items():
                partners[account] += list(dict.fromkeys(nearest))[:PARTNERS]
        accused = []
        for (account, nearest), strength in zip(partners.items(), strengths[proved], strict=True):
            found = Evidence("overlap", SUMMARY, round(float(strength), 1))
            if docket.file(account, nearest, found, ts, self.model, "flooding", JOINING):
                accused.append(account)
        return accused


def _judge(census: Census, members: np.ndarray, ranks: np.ndarray, docket: Docket) -> _Verdict:
    evidence = census.evidence(ranks) - docket.crowding
    return _Verdict(members, evidence, census.clumped(evidence >= JOINING, members, ranks))


def _trust(leanings: np.ndarray, census: Census) -> np.ndarray:
    """What much of the traffic does is the population's habit, as in a load test."""
    doubt = np.interp(leanings, DOUBTED, (0, 1))
    return 1 - doubt / max(doubt @ census.sent / len(census) / MOST_DOUBTED, 1)
