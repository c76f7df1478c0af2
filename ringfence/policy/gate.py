"""Admits a request whole or not at all, and sets its noise. Reads public information only."""

import math

import msgspec

from ringfence.caller import ORGANISATION, actor_of
from ringfence.policy.allocation import ROUNDING
from ringfence.policy.book import Spending
from ringfence.policy.mirror import Charge, Mirror
from ringfence.policy.sheet import Sheet
from ringfence_schemas.events import Budget, LeaseRequest, Outcome, Pool, Request
from ringfence_schemas.policy import DAY
from ringfence_schemas.updates import Standing

ALLOWANCE_SHARE = 1 / 16  # of a plan: what one replica of many may serve ahead of the ledger
LEAST_ALLOWANCE = 8

_NO_STANDING = Standing("", 0, "")
_NOTHING = Spending()
_STATUS: dict[Outcome, int] = {"refused": 429, "too-large": 413, "unavailable": 503}


class Refusal(Exception):
    def __init__(self, status: int, message: str, retry_after: int, request_id: str) -> None:
        super().__init__(message)
        self.status, self.message = status, message
        self.retry_after, self.request_id = retry_after, request_id


class Ticket(msgspec.Struct, gc=False):
    """An admitted request. It is already charged, and must be committed or abandoned."""

    request: Request
    noise: float
    off_support_noise: float
    charge: Charge
    paid: dict[Pool, float]
    tolerated: bool  # its strange rows, if any, did not draw on the off-support pool


class Gate:
    def __init__(self, mirror: Mirror, sole: bool) -> None:
        """A `sole` replica sees all spending itself, so it never waits for leases of rows."""
        self.mirror = mirror
        self._sole = sole
        self._current: dict[str, Sheet] = {}

    def open(self, model: str, ts: float) -> Sheet:
        period = self.mirror.terms[model].policy.period_of(ts)
        sheet = self._current.get(model)
        if sheet is None or sheet.period != period:
            self.mirror.open_period(model, period, ts)
            sheet = self._current[model] = self.mirror.sheet(model, period)
        return sheet

    def admit(self, request: Request, off_support: int, patient: bool) -> Ticket | None:
        """Charge `request` and fill in its noise, or record its refusal and raise `Refusal`.

        None means that the ledger's next update may change the answer: ask again then. It is
        never returned once the caller stops being `patient`.
        """
        mirror, rows = self.mirror, request.rows
        sheet = self.open(request.model, request.ts)
        terms, policy = sheet.terms, sheet.terms.policy
        actor = actor_of(request.account, request.org)
        group = mirror.groups.get(actor, actor)
        standing = sheet.standings.get(group, _NO_STANDING)
        unsettled = sheet.unsettled.get(group, _NOTHING)
        exempt = actor in mirror.exempt
        pooled = terms.pooled(request.plan) and not (exempt and terms.certified is None)
        in_doubt = patient and (unsettled.rows > 0 or standing.surveying)

        plan = request.plan or policy.plan
        if group != actor or actor.startswith(ORGANISATION):
            plan = max(plan, standing.plan)
        plan += standing.granted
        share = 0.0
        if not exempt:
            request.budget = "account" if group == actor else "coalition"
            cap = terms.precision_cap(plan, pooled)
            spent = standing.equivalent + unsettled.rows
            if standing.held:
                spent += standing.held - self._held_here(sheet, group)
            share = terms.ordinary.mean_share(standing.precision + unsettled.precision, cap, rows)
            if share == math.inf or spent + rows > plan + ROUNDING:
                never = rows > plan or terms.ordinary.mean_share(0.0, cap, rows) == math.inf
                if in_doubt and not never:
                    return None
                request.allowance, request.spent = plan, max(0.0, spent)
                outcome: Outcome = "too-large" if never else "refused"
                raise self._refuse(request, sheet, outcome, request.budget)
            share = max(share, (spent + rows / 2) / plan)

        service = strange = None
        strange_share = 0.0
        if pooled:
            since = mirror.first_seen.get(actor, math.inf) if group == actor else math.inf
            established = exempt or request.ts - since >= policy.established_days * DAY
            service = _least_used(sheet, "service", "service-reserve", established)
            wallet = sheet.wallets[service]
            pool_share = terms.ordinary.mean_share(wallet.spent, wallet.size, rows)
            # Each caller costs memory, so a flood of new ids counts against the service too.
            stranger = standing is _NO_STANDING and unsettled is _NOTHING and since == math.inf
            crowded = len(sheet.standings) + len(sheet.unsettled) >= policy.max_accounts
            if pool_share == math.inf or (stranger and crowded and not exempt):
                raise self._refuse(request, sheet, "refused", "service")
            if pool_share > share:
                share, request.budget = pool_share, "service"
            # A caller whose traffic is nearly all ordinary is never refused over an odd row.
            earned = policy.off_support_tolerance * (standing.rows + unsettled.rows + rows)
            strays = standing.off_support + unsettled.off_support + off_support
            if off_support and strays > earned and not (request.plan or exempt):
                strange = _least_used(sheet, "off-support", "off-support-reserve", established)
                wallet = sheet.wallets[strange]
                strange_share = terms.strange.mean_share(wallet.spent, wallet.size, off_support)
                if strange_share == math.inf:
                    raise self._refuse(request, sheet, "refused", "off-support")
                if strange_share > share:
                    request.budget = "off-support"

        if not (self._sole or exempt):
            allowance = max(LEAST_ALLOWANCE, ALLOWANCE_SHARE * plan)
            hold = mirror.holds.get(request.id)
            if hold and not hold.amount:
                raise self._refuse(request, sheet, "refused", request.budget)
            if not hold and unsettled.rows + rows > allowance:
                if not patient:
                    request.offline = True
                else:
                    self._ask_for_rows(request, sheet, actor, allowance)
                    return None

        ordinary = terms.ordinary.precision_at(share)
        unusual = terms.strange.precision_at(max(share, strange_share)) if off_support else ordinary
        precision = (rows - off_support) * ordinary + off_support * unusual
        paid: dict[Pool, float] = {service: precision} if service else {}
        if strange:
            paid[strange] = off_support * unusual
        if not self._pay(request, sheet, paid, patient):
            return None

        request.precision, request.used = precision, max(share, strange_share)
        request.noise = math.sqrt(((rows - off_support) / ordinary + off_support / unusual) / rows)
        charge = Charge(sheet, actor, rows, off_support, precision, request.overdraft)
        mirror.count(charge, 1)
        return Ticket(request, ordinary**-0.5, unusual**-0.5, charge, paid, strange is None)

    def commit(self, ticket: Ticket) -> None:
        """Record the answer. The outbox must be stored before the client may see it."""
        self.mirror.send(ticket.request)
        self.mirror.settle_after(ticket.request.seq, ticket.charge)
        self.mirror.release_hold(ticket.request.id, ticket.request.ts)

    def abandon(self, ticket: Ticket) -> None:
        """The client gets nothing, so the charge is refunded; but never under a certificate."""
        if ticket.charge.sheet.terms.certified:
            self.commit(ticket)
            return
        self.mirror.count(ticket.charge, -1)
        request = ticket.request
        for pool, amount in ticket.paid.items():
            wallet = ticket.charge.sheet.wallets[pool]
            if wallet.leases and pool not in request.overdraft:
                wallet.cash += amount
        self.record(request, "failed")

    def record(self, request: Request, outcome: Outcome) -> None:
        """Record a request that costs nothing."""
        request.outcome, request.precision, request.overdraft = outcome, 0.0, {}
        request.coords = request.traits = request.off_support = b""
        self.mirror.send(request)
        self.mirror.release_hold(request.id, request.ts)

    def _pay(self, request: Request, sheet: Sheet, dues: dict[Pool, float], patient: bool) -> bool:
        for pool, amount in dues.items():
            wallet = sheet.wallets[pool]
            if wallet.cash >= amount:
                continue
            self.mirror.top_up(sheet, pool, request.ts, amount)
            budget: Budget = "service" if pool.startswith("service") else "off-support"
            if not wallet.asked:
                raise self._refuse(request, sheet, "refused", budget)
            if patient:
                return False
            if sheet.terms.certified or not wallet.may_overdraw(amount):
                raise self._refuse(request, sheet, "unavailable", budget)
            request.offline, request.overdraft[pool] = True, amount
        for pool, amount in dues.items():
            if pool not in request.overdraft:
                sheet.wallets[pool].cash -= amount
                self.mirror.top_up(sheet, pool, request.ts)
        return True

    def _ask_for_rows(self, request: Request, sheet: Sheet, actor: str, allowance: float) -> None:
        """A batch within the allowance only has to wait until earlier ones are settled."""
        if request.rows > allowance and request.id not in self.mirror.asked:
            self.mirror.ask(
                LeaseRequest(
                    ts=request.ts,
                    id=request.id,
                    model=sheet.model,
                    period=sheet.period,
                    amount=request.rows,
                    least=request.rows,
                    holder=actor,
                    plan=request.plan,
                )
            )

    def _held_here(self, sheet: Sheet, group: str) -> float:
        groups = self.mirror.groups
        return sum(
            hold.amount
            for hold in self.mirror.holds.values()
            if (hold.model, hold.period) == (sheet.model, sheet.period)
            and groups.get(hold.holder, hold.holder) == group
        )

    def _refuse(self, request: Request, sheet: Sheet, outcome: Outcome, budget: Budget) -> Refusal:
        request.budget, request.used = budget, 1.0
        self.record(request, outcome)
        # Which budget it was stays in the history: a ring must not learn that it is linked.
        renewal = math.ceil(sheet.terms.policy.period_end(sheet.period) - request.ts)
        message, retry_after = {
            "refused": ("the query budget for this period is used up", renewal),
            "too-large": (f"a batch of {request.rows} rows is more than the plan allows", 0),
            "unavailable": ("the budget ledger cannot be reached", 5),
        }[outcome]
        return Refusal(_STATUS[outcome], message, retry_after, request.id)


def _least_used(sheet: Sheet, pool: Pool, reserve: Pool, established: bool) -> Pool:
    wallets = sheet.wallets
    if established and wallets[reserve].used_share() < wallets[pool].used_share():
        return reserve
    return pool
