"""Evidence from accounts whose inputs stray from the reference in the same direction.

Straying alone only opens a case: a device or a shop strays too, but in a way of its own or within
the reference's range. Accounts that stray alike teach a pattern, which later rows are held against.
"""

from functools import partial

import msgspec
import numpy as np

from ringfence.collusion.baseline import Baseline
from ringfence.collusion.docket import PROOF, WORTH_FILING, Docket, Lead, Rows
from ringfence.collusion.drift import Witnesses
from ringfence.collusion.minorities import Sightings
from ringfence.collusion.neighbours import BATCH
from ringfence.collusion.pattern import KINDRED, Pattern, gains
from ringfence_schemas.decisions import Evidence

ORDINARY = 0.85  # rows more surprising than this lengthen a run; the mean is 0.43
COMPARE_AT, FOUND_AT, MOST_EXCESS = 2.0, 4.5, 10.0
MIN_ROWS, MAX_ROWS = 3, 24
COHORT = 5  # accounts that must share a pattern
LEAST_GAIN = 0.5  # a row, on average
LEAST_TYPICAL, BLATANT = 0.6, 1.5
WARM_UP = 2_000  # rows for which a robust fit waits for witnesses
MAX_PATTERNS = 16
MAX_RUNS = 100_000
SUMMARY = "Their inputs leave the reference in one direction, which other accounts' do not."


class _Run(msgspec.Struct, array_like=True, gc=False):
    """An account's latest stretch of rows that were surprising on the whole."""

    excess: float = 0.0
    rows: bytes = b""
    wait: int = 0  # rows until it is next compared with the patterns
    compared: int = 0
    settled: int = 0  # the end of the batch in which it was found to be in a coalition


class Deviation(msgspec.Struct):
    model: str
    witnesses: Witnesses
    sightings: Sightings
    runs: dict[int, _Run] = {}
    patterns: list[Pattern] = []

    def sift(
        self, rows: Rows, strays: np.ndarray, copied: np.ndarray, baseline: Baseline, docket: Docket
    ) -> list[Lead]:
        """`copied` rows say nothing new about where an account's inputs lie."""
        leads: list[Lead] = []
        if self.witnesses.hear(rows, strays, copied, docket.accused):
            leads.append((len(strays) - 1, self._drift, (docket, float(rows.ts[-1]))))
        self.sightings.add(rows, strays)
        self.witnesses.recalibrate(strays)
        raw, size, runs = strays.tobytes(), strays.itemsize, self.runs
        surplus = strays["surprise"] - ORDINARY
        excesses = np.where(copied, np.minimum(surplus, 0), surplus).tolist()
        compare = partial(self._compare, docket, baseline)
        for at, account in enumerate(rows.accounts.tolist()):
            excess, run = excesses[at], runs.get(account)
            if run is None:
                if excess > 0:
                    runs[account] = _Run(excess, raw[at * size : (at + 1) * size])
            elif run.excess + excess <= 0:
                del runs[account]
            elif excess:
                run.excess = min(run.excess + excess, MOST_EXCESS)
                run.rows = run.rows[-(MAX_ROWS - 1) * size :] + raw[at * size : (at + 1) * size]
                run.wait -= 1
                if run.excess >= COMPARE_AT and run.wait < 0 and len(run.rows) >= MIN_ROWS * size:
                    run.compared += 1
                    run.wait = run.compared // 8
                    sample = np.frombuffer(run.rows, strays.dtype)
                    details = account, run, sample, run.excess, rows.first + at, rows.ts.item(at)
                    leads.append((at, compare, details))
        if len(runs) > MAX_RUNS:
            self.runs = dict(list(runs.items())[MAX_RUNS // 2 :])
        return leads

    def _compare(
        self,
        docket: Docket,
        baseline: Baseline,
        account: int,
        run: _Run,
        strays: np.ndarray,
        excess: float,
        row: int,
        ts: float,
    ) -> None:
        if row < run.settled:
            return
        fits = self._fits(account, strays, docket.crowding)
        if not fits:
            if excess >= FOUND_AT and not any(account in p.members for p in self.patterns):
                if len(self.patterns) >= MAX_PATTERNS:
                    self.patterns.remove(min(self.patterns, key=lambda one: one.worth(row)))
                self.patterns.append(
                    Pattern.found(account, strays, row, len(baseline.habitat.usual))
                )
            return
        strength, pattern = max(fits, key=partial(_preference, strays))
        pattern.teach(account, strays, strength, row)
        # A large service has a few odd devices of every sort.
        cohort = COHORT * (1 + docket.crowding * (pattern.typical < BLATANT))
        if len(pattern.members) < cohort or pattern.typical < LEAST_TYPICAL + docket.crowding / 6:
            return
        if pattern.examined != row // BATCH:
            pattern.examined = row // BATCH
            known = self.sightings.are_expected(pattern, baseline.minorities, row)
            early = baseline.robust and row < WARM_UP and not self.witnesses.have_spoken
            pattern.excused = known or early or self.witnesses.excuse(pattern, docket.accused)
        if not pattern.excused:
            # Patterns that explain the account almost as well may be the same ring's.
            others = [other for _, other in fits if other is not pattern and other.accused]
            least = KINDRED * pattern.alignment(strays) if others else 0
            kin = [other.accused[-1][0] for other in others if other.alignment(strays) >= least]
            self._accuse(docket, pattern, kin, pattern.family(*baseline.probes), ts)
            if strength >= PROOF and docket.coalition_of(account):
                run.wait = MAX_ROWS * (1 + run.compared // 4)
                run.settled = (row // BATCH + 1) * BATCH

    def _fits(self, account: int, strays: np.ndarray, crowd: float) -> list[tuple[float, Pattern]]:
        """The patterns that the account's latest rows follow, with the evidence for each."""
        if not self.patterns:
            return []
        sums = gains(strays[::-1], self.patterns, crowd).cumsum(1)
        # The odd device is a little off in every row, which adds up without ever being much.
        sums *= sums >= (LEAST_GAIN + 0.22 * crowd) * np.arange(1, len(strays) + 1)
        sums -= crowd
        return [
            (strength, pattern)
            for strength, pattern in zip(sums.max(1).tolist(), self.patterns, strict=True)
            if strength >= WORTH_FILING and pattern.explains(account, strays)
        ]

    def _accuse(
        self, docket: Docket, pattern: Pattern, kin: list[int], family: str, ts: float
    ) -> None:
        waiting, pattern.waiting = pattern.waiting, []
        for member in waiting:
            evidence = Evidence("deviation", SUMMARY, round(pattern.members[member], 1))
            peers = pattern.peers(member)
            if docket.file(member, peers + kin, evidence, ts, self.model, family):
                pattern.accused.append((member, pattern.taught))

    def _drift(self, docket: Docket, ts: float) -> None:
        """One alert, and amnesty for whoever was taken for a ring as the shift began."""
        docket.book.report_drift(self.model, ts)
        onset = self.witnesses.onset()
        recent = [account for p in self.patterns for account, row in p.accused if row >= onset]
        docket.book.withdraw(
            docket.named(recent), "deviation", ts, "Everyone's inputs had shifted."
        )
        self.patterns = [pattern for pattern in self.patterns if pattern.born < onset]
        for pattern in self.patterns:
            pattern.accused = [entry for entry in pattern.accused if entry[1] < onset]
        self.runs.clear()


def _preference(strays: np.ndarray, fit: tuple[float, Pattern]) -> tuple[bool, float]:
    """A well-known pattern gets the account, so that a ring is not learned in parts."""
    strength, size = fit[0], len(fit[1].members)
    return size >= COHORT, strength * fit[1].alignment(strays) * min(size, 30) ** 0.25
