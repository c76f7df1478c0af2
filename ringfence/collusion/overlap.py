"""Evidence from inputs that copy, or were derived from, other accounts' inputs.

A row that resembles an earlier one joins its lineage. An account answers for entering lineages
that others founded, once each, so a founder is never to blame for its copies.
"""

import math
from functools import partial
from itertools import repeat

import msgspec
import numpy as np
from msgspec.structs import replace

from ringfence.collusion.baseline import Baseline
from ringfence.collusion.docket import PROOF, WORTH_FILING, Docket, Lead, Rows
from ringfence.collusion.lineage import Hit, Lineage, Lineages
from ringfence.collusion.neighbours import Neighbours
from ringfence.collusion.population import Population
from ringfence.collusion.stride import Stride, Striders
from ringfence_schemas.decisions import Evidence

NOTABLE = 0.03  # the chance below which a resemblance is looked into
NOTABLE_TO_ACCUSED = 0.3
CERTAIN = 1e-4
DRAIN = 0.22  # what each unremarkable row takes back
# One lineage is never proof, unless a ring already holds it.
NEAR_MOST = 3.8
COPY_MOST = 0.9  # so it takes more identical inputs than a tutorial has
TELLING = 1.5  # a gain that shows whom the account works with
CROWD = 4
SUPPORT_MOST = 4.2
SEARCH_STEP = 1.3
MUCH_TRAFFIC = 0.2
REMEMBERED = 48
ENOUGH_FILINGS = 4
WELL_KNOWN = 5  # accounts
MAX_CASES = 200_000


def decades(chance: float) -> float:
    """Turns a chance into evidence whose odds average about 1 over honest rows (an e-value)."""
    surprise = -math.log10(chance)
    return max(0.65 * surprise - 0.6, surprise - 2)


class _Case(msgspec.Struct, array_like=True, gc=False):
    ordinal: int  # of its last notable row
    score: float = 0.0  # from entering lineages
    support: float = 0.0  # from further variations within others' lineages
    search: float = 0.0  # from steps that keep halving
    near: int = 0
    copies: int = 0
    outward: int = 0  # near-copies that moved away from their lineage's origin
    lineages: list[int] = []
    partners: list[int] = []
    filed: int = 0
    stride: Stride | None = None

    def advance(self, ordinal: int) -> None:
        idle = DRAIN * max(ordinal - self.ordinal - 1, 0)
        self.ordinal = ordinal
        self.score, self.search = max(self.score - idle, 0.0), max(self.search - idle / 2, 0.0)
        if not self.score:
            self.near = self.copies = self.outward = 0
            self.support = 0.0


class Overlap(msgspec.Struct):
    model: str
    neighbours: Neighbours
    lineages: Lineages = msgspec.field(default_factory=Lineages)
    population: Population = msgspec.field(default_factory=Population)
    cases: dict[int, _Case] = {}
    searchers: list[int] = []
    striders: Striders = msgspec.field(default_factory=Striders)

    def sift(self, rows: Rows, baseline: Baseline, docket: Docket) -> tuple[list[Lead], np.ndarray]:
        """Also returns which rows are copies beyond doubt."""
        own, other = self.neighbours.add(rows, baseline)
        from_own = (own.chance < 4 * NOTABLE) & (own.square <= 2 * other.square) | (own.square == 0)
        chance = self.population.calibrate(rows, other, from_own, own.square > 0, docket.accused)
        self.lineages.open(rows, np.minimum(own.square, other.square))
        notable = np.where(docket.accused[other.account], NOTABLE_TO_ACCUSED, NOTABLE)
        at = np.flatnonzero(from_own | (chance < notable))
        parent, owner, _, square, recycled = (
            np.where(from_own, mine, theirs)[at] for mine, theirs in zip(own, other, strict=True)
        )
        columns = rows.first + at, rows.accounts[at], rows.ordinal[at], rows.ts[at]
        hits = map(
            Hit, *(c.tolist() for c in (*columns, parent, owner, square, recycled, chance[at]))
        )
        weigh = partial(self._weigh, docket, baseline)
        leads: list[Lead] = list(zip(at.tolist(), repeat(weigh), zip(hits)))
        return leads, (np.minimum(own.chance, chance) < CERTAIN) | (own.square == 0)

    def _weigh(self, docket: Docket, baseline: Baseline, hit: Hit) -> None:
        account, own = hit.account, hit.account == hit.owner
        if not own and hit.chance >= NOTABLE and not self.lineages.may_be_held(hit.parent):
            return
        lineage, convergence = self.lineages.extend(hit)
        if own and not hit.square and not convergence:
            return
        case = self.cases.get(account) or self._open(hit)
        if case.filed >= ENOUGH_FILINGS and (own or docket.allied(account, hit.owner)):
            lineage.admit(hit)
            return
        case.advance(hit.ordinal)
        case.search = max(case.search + SEARCH_STEP * convergence, 0.0)
        foreign = lineage.founder != account
        if foreign and not own and lineage.root not in case.lineages:
            case.lineages = [*case.lineages[-REMEMBERED:], lineage.root]
            self._enter(docket, baseline, case, lineage, hit)
        elif (
            foreign
            and hit.square
            and lineage.visitors >= CROWD
            and not (lineage.public or hit.recycled)
        ):
            case.support = min(case.support + 1, SUPPORT_MOST)
        if case.score + case.support + case.search >= WORTH_FILING:
            self._judge(docket, case, hit)
        if hit.square and self.population.varied.share > MUCH_TRAFFIC:
            self._judge_stride(docket, case, hit)

    def _judge_stride(self, docket: Docket, case: _Case, hit: Hit) -> None:
        if hit.account != hit.owner and hit.chance > CERTAIN:
            return
        # Two rings that are each well known must not fuse just for using the same step.
        if docket.company(hit.account) >= WELL_KNOWN:
            return
        stride = case.stride = case.stride or Stride()
        stride.add(hit.ordinal, hit.square)
        if peers := self.striders.peers(hit.account, stride):
            summary = "Nearly all their inputs vary an earlier one, in steps of the same size."
            self._file(
                docket, case, hit, peers, Evidence("overlap", summary, stride.strength), None
            )

    def _open(self, hit: Hit) -> _Case:
        if len(self.cases) >= MAX_CASES:
            self.cases = dict(list(self.cases.items())[MAX_CASES // 2 :])
        case = self.cases[hit.account] = _Case(hit.ordinal)
        return case

    def _enter(
        self, docket: Docket, baseline: Baseline, case: _Case, lineage: Lineage, hit: Hit
    ) -> None:
        """Weigh an account's first row in a lineage."""
        points = self.neighbours.points
        held = self.lineages.hold(lineage, docket.accused)
        if held and lineage.early:
            self._revisit(docket, lineage, hit)
        lineage.admit(hit)
        if self.lineages.is_original(lineage, hit, points):
            return
        chance = hit.chance
        if held and lineage.centre is not None:
            # A ring's lineages are few, so landing in the middle of one is rare at any age.
            inside = self.neighbours.chance_within(hit.row, lineage.centre, baseline)
            chance = min(chance, inside * self.lineages.held * self.population.inflation)
        lineage.average(hit, points)
        if (hit.square or self.lineages.continues_search(hit)) and not lineage.public:
            most = PROOF + 1 if held else NEAR_MOST
            crowded = lineage.visitors - lineage.copiers >= CROWD
            gain = min(decades(chance), most if crowded else min(most, self.population.near_limit))
            if gain == NEAR_MOST and len(lineage.early) < CROWD:
                lineage.early.append((hit.account, min(decades(chance), PROOF + 1)))
            case.near += 1
            case.outward += case.score + gain > TELLING and lineage.leads_away(hit, points)
        else:
            limit = COPY_MOST if lineage.hammered(hit.row) else self.population.copy_limit
            gain = min(decades(chance), limit, 1.25 * COPY_MOST if held else COPY_MOST)
            gain *= lineage.visitors >= 2  # two callers may well want the same thing
            case.copies += 1
        case.score = max(case.score + max(gain, -DRAIN), 0.0)
        if gain >= TELLING or (gain > 0.5 and lineage.visitors >= CROWD):
            case.partners = [*case.partners[-5:], hit.owner]

    def _revisit(self, docket: Docket, lineage: Lineage, hit: Hit) -> None:
        """A ring turns out to hold the lineage, so its first visitors' rows now count in full."""
        early, lineage.early = lineage.early, []
        for account, gain in early:
            if (case := self.cases.get(account)) and not docket.accused.item(account):
                case.score = max(case.score + gain - NEAR_MOST, gain)
                case.near = case.near or 1
                case.partners = [*case.partners[-3:], *lineage.senders]
                self._judge(docket, case, replace(hit, account=account, ordinal=case.ordinal))

    def _judge(self, docket: Docket, case: _Case, hit: Hit) -> None:
        # The longer an account has been watched, the more chances chance has had.
        patience = 0.7 * math.log10(max(hit.ordinal / 15, 1))
        strength, partners = case.score - patience, case.partners
        if case.near and case.score >= TELLING:
            strength += case.support + case.search
        summary = (
            f"They send variations of each other's inputs: one sent {case.near} near-copies and"
            f" {case.copies} exact copies in {hit.ordinal + 1:,} queries."
        )
        family = "augmentation" if 2.5 * case.outward > case.near else "flooding"
        if case.search - patience >= PROOF:
            strength = max(strength, case.search - patience)
            summary = "Their inputs close in on a point in steps that keep halving."
        if strength >= PROOF and case.search > 1.5 * SEARCH_STEP:
            family, partners = "boundary search", partners + self.searchers
            if hit.account not in self.searchers:
                self.searchers = [*self.searchers[-2:], hit.account]
        evidence = Evidence("overlap", summary, round(strength, 1))
        self._file(docket, case, hit, partners, evidence, family)

    def _file(
        self,
        docket: Docket,
        case: _Case,
        hit: Hit,
        partners: list[int],
        evidence: Evidence,
        family: str | None,
    ) -> None:
        if docket.file(hit.account, partners, evidence, hit.ts, self.model, family):
            case.filed += bool(docket.coalition_of(hit.account))
