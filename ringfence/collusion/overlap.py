"""Evidence from inputs that copy, or were derived from, other accounts' inputs.

A row that resembles an earlier one joins its lineage. An account answers for entering lineages
that others founded, once each, so a founder is never to blame for its copies.
"""

import math
from itertools import repeat
from functools import partial

import msgspec
import numpy as np

from ringfence.collusion.baseline import Baseline
from ringfence.collusion.docket import PROOF, WORTH_FILING, Docket, Lead, Rows
from ringfence.collusion.lineage import Lineages, Step
from ringfence.collusion.neighbours import MEMORY, Match, Neighbours
from ringfence.collusion.population import Population
from ringfence_schemas.decisions import Evidence

NOTABLE = 0.03  # the chance below which a resemblance is looked into
CERTAIN = 1e-4
TOLL = 1.2  # for taking the best of many earlier rows
DRAIN = 0.15  # what each unremarkable row takes back
NEAR_MOST = 2.4  # three lineages are proof
COPY_MOST = 0.95  # seven identical inputs are, which is more than a tutorial has
SUPPORT_MOST = 4.2
SEARCH_STEP = 1.4
REMEMBERED = 48
MAX_CASES = 200_000


class _Case(msgspec.Struct, array_like=True, gc=False):
    ordinal: int  # of its last notable row
    score: float = 0.0  # from entering lineages
    support: float = 0.0  # from further variations within lineages
    search: float = 0.0  # from steps that keep halving
    near: int = 0
    copies: int = 0
    outward: int = 0  # near-copies that moved away from their lineage's origin
    lineages: list[int] = []
    partners: list[int] = []
    filed: int = 0


class Overlap(msgspec.Struct):
    model: str
    neighbours: Neighbours
    lineages: Lineages = msgspec.field(default_factory=Lineages)
    population: Population = msgspec.field(default_factory=Population)
    cases: dict[int, _Case] = {}
    searchers: list[int] = []

    def sift(self, rows: Rows, baseline: Baseline, docket: Docket) -> tuple[list[Lead], np.ndarray]:
        """Also returns which rows are near-copies beyond doubt."""
        discount = self.population.discounts(rows, docket)
        own, other = self.neighbours.add(rows, baseline, discount)
        owners = self.neighbours.facts["account"][other.row % MEMORY]
        chance = other.chance * self.population.inflation
        from_own = (own.chance < NOTABLE) & (own.square <= 2 * other.square) | (own.square == 0)
        self.population.note(
            rows, Match(other.row, np.where(from_own, 1, other.chance), other.square), owners
        )
        self.lineages.open(rows)
        at = np.flatnonzero(from_own | (chance < NOTABLE))
        from_own = from_own[at]
        columns = (
            rows.first + at,
            np.where(from_own, own.row[at], other.row[at]),
            np.where(from_own, own.square[at], other.square[at]),
            rows.accounts[at],
            np.where(from_own, rows.accounts[at], owners[at]),
            chance[at],
            rows.ordinal[at],
            rows.ts[at],
        )
        weigh = partial(self._weigh, docket)
        details = zip(*(column.tolist() for column in columns), strict=True)
        leads: list[Lead] = list(zip(at.tolist(), repeat(weigh), details))
        return leads, (np.minimum(own.chance, chance) < CERTAIN) | (own.square == 0)

    def _weigh(
        self,
        docket: Docket,
        row: int,
        parent: int,
        square: float,
        account: int,
        owner: int,
        chance: float,
        ordinal: int,
        ts: float,
    ) -> None:
        step = self.lineages.extend(row, parent, square, owner)
        if owner == account and not square:
            return
        case = self.cases.get(account) or self._open(account, ordinal)
        lineage = step.lineage
        if case.filed >= 4 and (owner == account or _together(docket, account, owner)):
            lineage.visitors += owner != account
            return
        idle = DRAIN * max(ordinal - case.ordinal - 1, 0)
        case.ordinal = ordinal
        case.score, case.search = max(case.score - idle, 0), max(case.search - idle, 0)
        if not case.score:
            case.near = case.copies = case.outward = 0
        case.search = max(case.search + SEARCH_STEP * step.convergence, 0)
        foreign = lineage.founder != account
        if foreign and owner != account and lineage.root not in case.lineages:
            case.lineages = [*case.lineages[-REMEMBERED:], lineage.root]
            self._enter(case, step, row, parent, square, chance, bool(docket.coalition_of(owner)))
            case.partners = [*case.partners[-4:], lineage.founder, owner]
        elif square and not lineage.public:
            crowded = foreign and lineage.visitors >= 3
            case.support = min(case.support + (1 if crowded else 0.5), SUPPORT_MOST)
        self._judge(docket, account, case, ordinal, ts)

    def _open(self, account: int, ordinal: int) -> _Case:
        if len(self.cases) >= MAX_CASES:
            self.cases = dict(list(self.cases.items())[MAX_CASES // 2 :])
        case = self.cases[account] = _Case(ordinal)
        return case

    def _enter(
        self,
        case: _Case,
        step: Step,
        row: int,
        parent: int,
        square: float,
        chance: float,
        held: bool,
    ) -> None:
        """Weigh an account's first row in a lineage. `held`: it follows a linked account's row."""
        lineage = step.lineage
        surprise = -math.log10(chance) - TOLL
        original = self.lineages.visit(lineage, row, parent, square, self.neighbours.points)
        if original:
            return
        if square and not lineage.public:
            most = PROOF + 1 if held and lineage.visitors > 3 else NEAR_MOST
            case.score += min(surprise, most, self.population.near_limit)
            case.near += 1
            case.outward += step.outward(self.neighbours.points, row, square)
        else:
            limit = COPY_MOST if lineage.hammered(row) else self.population.copy_limit
            case.score += min(surprise, COPY_MOST, limit)
            case.copies += 1

    def _judge(self, docket: Docket, account: int, case: _Case, ordinal: int, ts: float) -> None:
        # The longer an account has been watched, the more chances chance has had.
        patience = 0.7 * math.log10(max(ordinal / 15, 1))
        support = case.support if case.near and case.score > NEAR_MOST - 0.5 else 0
        strength, partners = case.score + support - patience, case.partners
        if case.search - patience >= PROOF:
            strength, partners = max(strength, case.search - patience), partners + self.searchers
            summary = "Their inputs close in on a point in steps that keep halving."
            family = "boundary search"
            if account not in self.searchers:
                self.searchers = [*self.searchers[-2:], account]
        elif strength < WORTH_FILING:
            return
        else:
            summary = (
                f"One account sent {case.near} near-copies and {case.copies} exact copies"
                f" of other accounts' inputs within its first {ordinal + 1:,} queries."
            )
            family = "augmentation" if 3 * case.outward > case.near else "flooding"
            family = "boundary search" if case.search > SEARCH_STEP else family
        evidence = Evidence("overlap", summary, round(strength, 1))
        if docket.file(account, partners, evidence, ts, self.model, family):
            case.filed += bool(docket.coalition_of(account))


def _together(docket: Docket, account: int, other: int) -> bool:
    theirs = docket.coalition_of(other)
    return not theirs or theirs == docket.coalition_of(account)
