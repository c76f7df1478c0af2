"""Evidence from inputs that copy, or were derived from, other accounts' inputs.

A row that resembles an earlier one joins its lineage. An account answers for entering lineages
that others founded, once each, so a founder is never to blame for its copies.
"""

import math
from functools import partial
from itertools import repeat

import msgspec
import numpy as np

from ringfence.collusion.baseline import Baseline
from ringfence.collusion.case import SUPPORT_MOST, TELLING, Case
from ringfence.collusion.columns import grown
from ringfence.collusion.docket import PROOF, WORTH_FILING, Docket, Lead, Rows
from ringfence.collusion.lineage import CROWD, Hit, Lineage, Lineages
from ringfence.collusion.neighbours import MEMORY, Match, Neighbours
from ringfence.collusion.openings import MOVED_ON, Openings
from ringfence.collusion.population import Population
from ringfence.collusion.stride import Stride, Striders

NOTABLE = 0.03  # the chance below which a resemblance is looked into
NOTABLE_TO_ACCUSED = 0.3
VARIED = 3e-3  # below which a row surely varies its account's own
CERTAIN = 1e-4
SUPPORTS = 0.01  # below which a further row in a crowded lineage adds to a case
FAINT = 0.4  # an account in the densest part of the data is a little near to everybody
# One lineage is never proof, unless a ring already holds it.
NEAR_MOST = 3.8
COPY_MOST = 0.9  # so it takes more identical inputs than a tutorial has
EDITED, PRIVATE = 0.2, 0.7  # of the squared distance to another account's nearest row
EDITOR, LONG_EDIT = 0.2, 0.5  # a share of an account's rows, and a squared distance
PLAUSIBLE = 3.4  # a surprise short of the most, which noise has
ODD = 2.0  # a surprise that one honest row in a hundred has
ENOUGH_FILINGS = 4
WELL_KNOWN = 5  # accounts
MAX_CASES = 200_000


def decades(chance: float) -> float:
    """Turns a chance into evidence whose odds average about 1 over honest rows (an e-value)."""
    surprise = -math.log10(chance)
    return max(0.65 * surprise - 0.6, surprise - 2)


class Overlap(msgspec.Struct):
    model: str
    neighbours: Neighbours
    lineages: Lineages = msgspec.field(default_factory=Lineages)
    openings: Openings = msgspec.field(default_factory=Openings)
    population: Population = msgspec.field(default_factory=Population)
    cases: dict[int, Case] = {}
    accused: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, bool))  # of overlap
    edits: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.int32))  # by account
    searchers: list[int] = []
    striders: Striders = msgspec.field(default_factory=Striders)

    @property
    def copies_are_rare(self) -> bool:
        return self.population.copy_limit > COPY_MOST

    def sift(
        self, rows: Rows, surprise: np.ndarray, baseline: Baseline, docket: Docket
    ) -> tuple[list[Lead], np.ndarray]:
        """Also returns which rows are sure copies, or edits of their account's own."""
        self.accused = grown(self.accused, len(docket.names))
        own, other = self.neighbours.add(rows, baseline)
        from_own = (own.chance < 4 * NOTABLE) & (own.square <= 2 * other.square) | (own.square == 0)
        varied = from_own & (own.chance < VARIED) & (own.square > 0)
        chance = self.population.calibrate(rows, other, from_own, varied, self.accused)
        best = Match(*(np.where(from_own, *sides) for sides in zip(own, other, strict=True)))
        self.lineages.open(rows, np.minimum(own.square, other.square), best.row)
        self.openings.add(rows)
        notable = np.where(self.accused[other.account], NOTABLE_TO_ACCUSED, NOTABLE)
        at = np.flatnonzero(from_own | (chance < notable))
        parent, owner, _, square, recycled = (column[at] for column in best)
        columns = rows.first + at, rows.accounts[at], rows.ordinal[at], rows.ts[at]
        alignment = self.lineages.alignments(rows.first + at, self.neighbours.points)
        chances = np.where(from_own, own.chance, chance)[at]
        match = parent, owner, square, recycled, chances, alignment, surprise[at]
        hits = map(Hit, *(column.tolist() for column in (*columns, *match)), strict=True)
        weigh = partial(self._weigh, docket, baseline, rows)
        leads: list[Lead] = list(zip(at.tolist(), repeat(weigh), zip(hits)))
        # Rows made from one template are all alike, but hardly more so within an account.
        private = own.square <= PRIVATE * other.square
        edited = private & (from_own & (own.square <= EDITED * other.square) | varied)
        editing = private & self._goes_on_editing(rows, own, edited & (surprise < PLAUSIBLE))
        return leads, (chance < CERTAIN) | edited | editing

    def _goes_on_editing(self, rows: Rows, own: Match, edited: np.ndarray) -> np.ndarray:
        """Whoever often edits a plausible input also takes steps too long to be sure of."""
        self.edits = grown(self.edits, len(self.accused))
        np.add.at(self.edits, rows.accounts[edited], np.int32(1))
        edits = self.edits[rows.accounts]
        return (edits >= np.maximum(EDITOR * rows.ordinal, 2)) & (own.square < LONG_EDIT)

    def _weigh(self, docket: Docket, baseline: Baseline, rows: Rows, hit: Hit) -> None:
        account, own = hit.account, hit.account == hit.owner
        # Exact copies go on, because they show how long a tutorial is.
        if not own and self.openings.is_a_try(rows, hit, self.accused) and hit.square:
            return
        if not (own or hit.recycled or self.lineages.accepts(hit, hit.chance < NOTABLE)):
            return
        lineage, convergence, hint = self.lineages.extend(
            hit, baseline.lens.grain, self.population.shares_a_stock
        )
        if own and not (hit.square or convergence or hint):
            return
        case = self.cases.get(account) or self._open(hit)
        if case.filed >= ENOUGH_FILINGS and (own or docket.allied(account, hit.owner)):
            lineage.admit(hit)
            return
        case.advance(hit.ordinal, convergence)
        case.support = min(case.support + hint, SUPPORT_MOST)
        if lineage.founder != account:
            if not own and case.enters(lineage.root):
                self._enter(docket, baseline, rows, case, lineage, hit)
            elif hit.square and lineage.crowded and not hit.recycled and hit.chance < SUPPORTS:
                case.support = min(case.support + 1, SUPPORT_MOST)
                if not own:
                    worth = min(decades(hit.chance), self.population.crowd_limit, NEAR_MOST)
                    case.returns(worth, hit.owner)
        if case.score + case.support + case.search >= WORTH_FILING:
            self._judge(docket, account, case, hit.ts)
        if hit.square and (own or hit.chance < CERTAIN):
            self._judge_stride(docket, case, hit, baseline.lens.grain)

    def _open(self, hit: Hit) -> Case:
        if len(self.cases) >= MAX_CASES:
            self.cases = dict(list(self.cases.items())[MAX_CASES // 2 :])
        case = self.cases[hit.account] = Case(hit.ordinal)
        return case

    def _enter(
        self,
        docket: Docket,
        baseline: Baseline,
        rows: Rows,
        case: Case,
        lineage: Lineage,
        hit: Hit,
    ) -> None:
        """Weigh an account's first row in a lineage."""
        points = self.neighbours.points
        if self.lineages.hold(lineage, hit, self.accused) and lineage.early:
            self._revisit(docket, baseline, lineage, hit)
        if lineage.copiers and not lineage.example:
            lineage.example = any(self._moved_on(rows, hit.row, one) for one in lineage.senders)
        lineage.admit(hit)
        if self.lineages.is_original(lineage, hit, points):
            return
        chance = min(hit.chance, self._chance_inside(lineage, hit.row, baseline))
        lineage.average(hit, points)
        near = hit.square or self.lineages.continues_search(lineage, hit, self.copies_are_rare)
        if near and not lineage.public:
            gain = self._near_gain(decades(chance), lineage, hit)
            if gain < TELLING and not (hit.recycled or lineage.held or self._is_suspect(hit.owner)):
                gain *= FAINT
            case.gain(gain)
            case.near += gain > 0.5
            case.outward += gain > 0.5 and case.score > TELLING and lineage.leads_away(hit, points)
        else:
            gain = self._copy_gain(decades(chance), lineage, hit)
            case.copy(gain, lineage.public)
        if gain >= TELLING or (gain > 0.5 and lineage.visitors >= CROWD):
            case.meet(hit.owner)

    def _chance_inside(self, lineage: Lineage, row: int, baseline: Baseline) -> float:
        """A ring's lineages are few, so landing in the middle of one is rare at any age."""
        if not lineage.held or lineage.centre is None:
            return math.inf
        inside = self.neighbours.chance_within(row, lineage.centre, lineage.spread, baseline)
        inside *= self.lineages.held * self.population.inflation
        # No best of many was taken here, so the toll for that is given back as it gets sure.
        return inside * min(max(inside / CERTAIN, 0.01), 1)

    def _is_suspect(self, account: int) -> bool:
        case = self.cases.get(account)
        return self.accused.item(account) or (case is not None and case.score >= TELLING)

    def _moved_on(self, rows: Rows, row: int, account: int) -> bool:
        case = self.cases.get(account)
        if case is None or not case.began_with_copies or self.accused.item(account):
            return False
        return rows.sent_before(account, row) > case.last_copy + MOVED_ON

    def _near_gain(self, worth: float, lineage: Lineage, hit: Hit) -> float:
        limit = self.population.crowd_limit if lineage.crowded else self.population.near_limit
        worth = min(worth, limit, PROOF + 1)
        if lineage.held:
            return worth
        if worth >= TELLING and len(lineage.early) < CROWD:
            lineage.early.append((hit.account, hit.row, worth))
        return min(worth, NEAR_MOST)

    def _copy_gain(self, worth: float, lineage: Lineage, hit: Hit) -> float:
        if lineage.visitors < 2 or (lineage.example and lineage.public):
            return 0.0  # two callers may well want the same thing
        if not lineage.hammered(hit.row):
            worth = min(worth, self.population.copy_limit)
        return min(worth, COPY_MOST * (1.25 if lineage.held else 1))

    def _revisit(self, docket: Docket, baseline: Baseline, lineage: Lineage, hit: Hit) -> None:
        """A ring turns out to hold the lineage, so its first visitors' rows now count in full."""
        early, lineage.early = lineage.early, []
        for account, row, worth in early:
            if (case := self.cases.get(account)) and not self.accused.item(account):
                counted = min(worth, NEAR_MOST)
                if hit.row - row < MEMORY // 2:
                    inside = decades(self._chance_inside(lineage, row, baseline))
                    worth = max(worth, min(inside, PROOF + 1, self.population.near_limit))
                case.score = max(case.score + worth - counted, worth)
                case.partners = [*case.partners[-3:], *lineage.senders]
                self._judge(docket, account, case, hit.ts)

    def _judge(self, docket: Docket, account: int, case: Case, ts: float) -> None:
        evidence, partners = case.evidence(), case.partners
        # A step or two may shrink by chance, which must not fuse a known ring with the searchers.
        sure = case.search > PROOF / 2 or docket.company(account) < WELL_KNOWN
        if case.searches and sure and evidence.strength >= PROOF:
            partners = partners + self.searchers  # a search may never leave one account
            if account not in self.searchers:
                self.searchers = [*self.searchers[-2:], account]
        if docket.file(account, partners, evidence, ts, self.model, case.family):
            self.accused[account] = True
            case.filed += docket.company(account) >= WELL_KNOWN

    def _judge_stride(self, docket: Docket, case: Case, hit: Hit, grain: float) -> None:
        # Two rings that are each well known must not fuse just for using the same step.
        if docket.company(hit.account) < WELL_KNOWN:
            stride = case.stride = case.stride or Stride()
            stride.add(hit.ordinal, hit.square, hit.surprise > ODD)
            telling = (self.population.many_vary or stride.leads_out) and stride.is_scripted(grain)
            if telling and (peers := self.striders.peers(hit.account, stride)):
                # The first of them had nobody to be compared with.
                for account in [*(one for one in peers if not docket.accused[one]), hit.account]:
                    found = self.striders.evidence(account)
                    docket.file(account, peers[-3:], found, hit.ts, self.model, "augmentation")
