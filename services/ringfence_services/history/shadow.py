"""What enforcement would have done to shadow traffic, and the budgets that would fit it."""

import math
from typing import Any

import msgspec

from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import DAY, Policy
from ringfence_services.history.engine import Query
from ringfence_services.history.window import WITHIN, Window

COVERED_SHARE = 0.99
PLAN_HEADROOM = 1.5
POOL_HEADROOM = 2  # the first alert comes when a pool is half used


class Affected(msgspec.Struct):
    account: str
    status: str
    coalition: str
    requests: int
    refusals: int
    compared_rows: int
    flipped_rows: int
    refused_by: list[str]  # budgets


class Suggestion(msgspec.Struct):
    """Values for `serve`'s flags, from default-plan callers that are in no coalition."""

    plan: float
    service_pool: float
    off_support_pool: float
    callers: int
    projection: float  # how many times the observed traffic a whole period is taken to hold


class ModelReport(msgspec.Struct):
    model: str
    first: str
    last: str
    days: float
    accounts: int
    requests: int
    refusals: int
    refused_accounts: int
    failures: int
    answered_rows: int
    compared_rows: int  # those whose response held the declared outputs
    flipped_rows: int
    affected: list[Affected] = []
    suggested: Suggestion | None = None


class _Demand(msgspec.Struct):
    callers: int
    covered: float | None
    all_rows: int
    stray_rows: int


_SHADOW = f"shadow = 1 AND {WITHIN}"
_OF_MODEL = f"{_SHADOW} AND model = {{model:String}}"
_REFUSED = "outcome IN ('refused', 'too-large', 'unavailable')"
_COUNTS = f"""
    count() AS requests, countIf({_REFUSED}) AS refusals,
    sumIf(rows, compared) AS compared_rows, sum(flips) AS flipped_rows
"""
_MODELS = f"""
    SELECT model, min(time) AS first, max(time) AS last, (max(ts) - min(ts)) / {DAY} AS days,
        uniqExact(account) AS accounts, uniqExactIf(account, {_REFUSED}) AS refused_accounts,
        countIf(outcome = 'failed') AS failures,
        sumIf(rows, outcome = 'answered') AS answered_rows,
        {_COUNTS}
    FROM requests WHERE {_SHADOW} GROUP BY model ORDER BY model
"""
_AFFECTED = f"""
    SELECT account, if(state = '', 'clear', state) AS status, coalition, requests, refusals,
        compared_rows, flipped_rows, refused_by
    FROM (
        SELECT account, {_COUNTS}, arraySort(groupUniqArrayIf(budget, {_REFUSED})) AS refused_by
        FROM requests WHERE {_OF_MODEL} GROUP BY account HAVING refusals + flipped_rows > 0
    ) ANY LEFT JOIN (
        SELECT account, status AS state, coalition FROM memberships WHERE current = 1
    ) USING account
    ORDER BY refusals DESC, flipped_rows DESC, account LIMIT {{top:UInt64}}
"""
# Refused rows were never measured, so they are taken to teach as much as the caller's others.
_DEMAND = f"""
    SELECT count() AS callers,
        quantileExact({COVERED_SHARE})(
            asked * greatest(if(measured = 1, worth, 1), 1 / {{depth:Float64}})
        ) AS covered,
        sum(asked) AS all_rows,
        sumIf(strays, strays > {{tolerance:Float64}} * asked) AS stray_rows
    FROM (
        SELECT if(org = '', 'account', 'organisation') AS scope, if(org = '', account, org) AS name,
            sum(rows) AS asked,
            sum(if({_REFUSED} AND budget = 'off-support', rows, off_support)) AS strays
        FROM requests
        WHERE {_OF_MODEL} AND plan = 0 AND outcome NOT IN ('repeated', 'failed')
        AND account NOT IN (SELECT account FROM memberships WHERE current = 1 AND status != 'clear')
        GROUP BY scope, name
    ) ANY LEFT JOIN (
        SELECT scope, name, 1 AS measured, argMax(equivalent / rows, ts) AS worth FROM leakage
        WHERE model = {{model:String}} AND rows > 0 AND {WITHIN} GROUP BY scope, name
    ) USING (scope, name)
"""


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    step = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / step - 1e-9) * step:.2g}")


def _suggest(demand: _Demand, days: float, policy: Policy) -> Suggestion | None:
    if not demand.covered:
        return None
    # Less than a day says nothing of the daily rhythm, so it is not projected.
    projection = policy.period_days / days if days >= min(1, policy.period_days) else 1.0
    # A caller may do in one period all that it did in several.
    plan = _rounded_up(max(1, PLAN_HEADROOM * max(1, projection) * demand.covered))
    plans_a_row = POOL_HEADROOM * projection / plan
    service = max(plans_a_row * demand.all_rows, 1) / (1 - policy.service_reserve)
    off_support = max(plans_a_row * demand.stray_rows, Policy().off_support_pool)
    return Suggestion(
        plan, _rounded_up(service), _rounded_up(off_support), demand.callers, projection
    )


def shadow_report(query: Query, window: Window, policy: Policy, top: int) -> list[ModelReport]:
    params: dict[str, Any] = window._asdict()
    reports = msgspec.convert(query(_MODELS, params).dicts(), list[ModelReport])
    if not reports:
        raise InputError("the history holds no shadow traffic for that time: see `serve --shadow`")
    params |= {"top": top, "depth": policy.depth, "tolerance": policy.off_support_tolerance}
    for report in reports:
        params["model"] = report.model
        report.affected = msgspec.convert(query(_AFFECTED, params).dicts(), list[Affected])
        for demand in query(_DEMAND, params).dicts():
            report.suggested = _suggest(msgspec.convert(demand, _Demand), report.days, policy)
    return reports
