"""Evidence from accounts whose inputs stray from the reference in the same direction.

Straying alone only opens a case: a device or a shop strays too, but in a way of its own or within
the reference's range. Accounts that stray alike teach a pattern, which later rows are held against.
"""

from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np

from ringfence.collusion.baseline import Baseline
from ringfence.collusion.docket import PROOF, WORTH_FILING, Docket, Lead, Rows
from ringfence.collusion.drift import Witnesses
from ringfence.collusion.habitat import MOST_SURPRISE, Strays
from ringfence.collusion.pattern import Pattern, Sample
from ringfence_schemas.decisions import Evidence

ORDINARY = 0.85  # rows more surprising than this lengthen a run; the mean is 0.43
COMPARE_AT = 2.0
FOUND_AT = 4.5
MIN_ROWS, MAX_ROWS = 3, 24
COHORT = 5  # accounts that must share a pattern
MAX_PATTERNS = 16
MAX_RUNS = 200_000


class _Run(msgspec.Struct, array_like=True, gc=False):
    """An account's latest stretch of rows that were surprising on the whole."""

    excess: float = 0.0
    rows: list[bytes] = []
    skip: int = 0  # rows until the next comparison
    compared: int = 0


class Deviation(msgspec.Struct):
    model: str
    witnesses: Witnesses
    runs: dict[int, _Run] = {}
    patterns: list[Pattern] = []

    def sift(
        self, rows: Rows, strays: Strays, repeated: np.ndarray, baseline: Baseline, docket: Docket
    ) -> Iterator[Lead]:
        """`repeated` rows resemble earlier ones, and say nothing new about where inputs lie."""
        records = Sample.records(strays)
        if self.witnesses.hear(rows, records, repeated):
            yield len(rows.ts) - 1, partial(self._drift, docket), (float(rows.ts[-1]),)
        records["surprise"] = self.witnesses.recalibrate(records)
        raw, size, runs = records.tobytes(), records.itemsize, self.runs
        excesses = np.where(repeated, 0, records["surprise"] - ORDINARY).tolist()
        compare = partial(self._compare, docket, baseline, records.dtype)
        for at, account in enumerate(rows.accounts.tolist()):
            excess, run = excesses[at], runs.get(account)
            if run is None and excess > 0:
                run = runs[account] = _Run()
            if run is None or not excess:
                continue
            run.excess = min(run.excess + excess, 3 * MOST_SURPRISE)
            if run.excess <= 0:
                del runs[account]
                continue
            run.rows.append(raw[at * size : (at + 1) * size])
            del run.rows[:-MAX_ROWS]
            run.skip -= 1
            if run.excess >= COMPARE_AT and len(run.rows) >= MIN_ROWS and run.skip < 0:
                run.compared += 1
                run.skip = max(run.skip, 0) + run.compared // 8
                details = b"".join(run.rows), run.excess, rows.first + at, float(rows.ts[at])
                yield at, compare, (account, run, *details)
        if len(runs) > MAX_RUNS:
            self.runs = dict(list(runs.items())[MAX_RUNS // 2 :])

    def _compare(
        self,
        docket: Docket,
        baseline: Baseline,
        dtype: np.dtype,
        account: int,
        run: _Run,
        rows: bytes,
        excess: float,
        row: int,
        ts: float,
    ) -> None:
        sample = Sample.of(np.frombuffer(rows, dtype))
        fits = [(pattern.weigh(sample, account), pattern) for pattern in self.patterns]
        fits = [(strength, pattern) for strength, pattern in fits if strength >= WORTH_FILING]
        if not fits:
            if excess >= FOUND_AT and not any(account in p.members for p in self.patterns):
                self._found(account, sample, row, len(baseline.habitat.usual))
            return
        # The best-known pattern that fits gets the account, so that a ring is not learned in parts.
        strength, pattern = max(
            fits,
            key=lambda fit: (len(fit[1].members) >= COHORT, fit[0] * len(fit[1].members) ** 0.25),
        )
        pattern.teach(account, sample, strength, row)
        if len(pattern.members) < COHORT or self.witnesses.excuse(pattern, self.runs):
            return
        family = pattern.family(baseline.probes)
        for member, proof in pattern.take_unfiled():
            summary = (
                f"{pattern.size:,} accounts' inputs leave the reference in the same direction,"
                " which established accounts do not."
            )
            partners = pattern.latest[-2:] + [
                p.latest[-1] for s, p in fits if p.latest and member == account and s >= PROOF
            ]
            evidence = Evidence("deviation", summary, round(proof, 1))
            if docket.file(member, partners, evidence, ts, self.model, family):
                pattern.filed(member)
        if strength >= PROOF:
            run.skip = 4 * run.compared

    def _found(self, account: int, sample: Sample, row: int, regions: int) -> None:
        if len(self.patterns) >= MAX_PATTERNS:
            self.patterns.remove(min(self.patterns, key=lambda pattern: pattern.worth(row)))
        self.patterns.append(Pattern.found(account, sample, row, regions))

    def _drift(self, docket: Docket, ts: float) -> None:
        """One alert, and amnesty for whoever was taken for a ring as the shift began."""
        docket.book.report_drift(self.model, ts)
        for pattern in self.patterns:
            if self.witnesses.follow(pattern):
                reason = "The inputs had shifted for everyone."
                docket.book.withdraw(docket.named(pattern.accused), "deviation", ts, reason)
        self.patterns = [p for p in self.patterns if not self.witnesses.follow(p)]
        self.runs.clear()
