"""Gathers from the history why an account, a coalition or a request was treated as it was."""

from typing import Any, Literal

import msgspec

from ringfence_schemas.decisions import Evidence
from ringfence_schemas.errors import InputError
from ringfence_services.history.engine import Query
from ringfence_services.history.window import WITHIN, Window

Kind = Literal["account", "coalition", "request"]

REFUSALS = ("refused", "too-large", "unavailable")
MOST_LISTED = 20
_CLOCK_SLACK = 10  # seconds: a request may wait for the very decision that refuses it


class Standing(msgspec.Struct):
    status: str = "clear"
    coalition: str = ""
    since: str = ""
    size: int = 0  # of the coalition
    evidence: list[Evidence] = []


class Treatment(msgspec.Struct):
    """Requests that met the same outcome under the same binding budget."""

    model: str
    outcome: str
    budget: str
    shadow: int
    org: str
    requests: int
    total_rows: int
    off_support_rows: int
    least_noise: float
    most_noise: float
    most_used: float
    offline_requests: int
    first: str
    last: str
    last_ts: float
    last_id: str
    last_account: str
    last_rows: int
    last_allowance: float  # the plan with grants, if that budget refused the request
    last_spent: float
    standing: Standing | None = None  # at the last of them, if a coalition's budget was binding


class Spell(msgspec.Struct):
    status: str
    coalition: str
    since: str


class Member(msgspec.Struct):
    account: str
    status: str
    since: str


class Action(msgspec.Struct):
    time: str
    action: str
    size: int
    model: str
    amount: float
    operator: str
    reason: str


class Notice(msgspec.Struct):
    time: str
    kind: str
    summary: str
    family: str
    related: list[str]


class Explanation(msgspec.Struct, kw_only=True):
    """`standing` and `members` are as of the window's end. Changes are the latest up to then."""

    kind: Kind
    subject: str
    window: Window
    standing: Standing
    treatments: list[Treatment]
    members: list[Member] = []
    changes: list[Spell] = []
    actions: list[Action] = []
    alerts: list[Notice] = []
    also: list[Kind] = []  # other things of the same name


_TREATMENTS = """
    SELECT model, outcome, budget, shadow, org, count() AS requests, sum(rows) AS total_rows,
        sum(off_support) AS off_support_rows, min(noise) AS least_noise, max(noise) AS most_noise,
        max(used) AS most_used, sum(offline) AS offline_requests, min(time) AS first,
        max(time) AS last, max(ts) AS last_ts, argMax(id, ts) AS last_id,
        argMax(account, ts) AS last_account, argMax(rows, ts) AS last_rows,
        argMax(allowance, ts) AS last_allowance, argMax(spent, ts) AS last_spent
    FROM requests WHERE %s GROUP BY model, outcome, budget, shadow, org ORDER BY first, last_ts
"""
_SPELLS = "FROM memberships WHERE coalition = {coalition:String}"
_AS_OF = "since_ts <= {at:Float64} AND {at:Float64} < until_ts"
_SPELL_END = 4102444800  # `until_ts` of a spell that goes on
_ACTIONS = f"""
    SELECT * FROM actions WHERE ts < {{until:Float64}} AND hasAny(accounts, %s)
    ORDER BY ts DESC LIMIT {MOST_LISTED}
"""


class Explainer:
    def __init__(self, query: Query) -> None:
        self._query = query

    def explain(self, subject: str, window: Window, kind: Kind | None = None) -> Explanation:
        """Without a `kind`, a name is tried as an account, then a coalition, then a request."""
        found: list[Kind] = []
        kinds: tuple[Kind, ...] = (kind,) if kind else ("account", "coalition", "request")
        for candidate in kinds:
            # Finding a request reads a whole column, so it is the last resort.
            if not (found and candidate == "request") and self._exists(candidate, subject):
                found.append(candidate)
        if not found:
            wanted = kind or "account, coalition or request"
            raise InputError(f"the history holds no {wanted} named {subject!r}")
        gather = {"account": self._account, "coalition": self._coalition, "request": self._request}
        explanation = gather[found[0]](subject, window)
        explanation.also = found[1:]
        return explanation

    def _select[T](self, kind: type[T], sql: str, **params: Any) -> list[T]:
        return [msgspec.convert(row, kind) for row in self._query(sql, params).dicts()]

    def _exists(self, kind: Kind, name: str) -> bool:
        places = {
            "account": ("raw_requests WHERE account", "raw_decisions WHERE account"),
            "coalition": ("raw_decisions WHERE coalition", "raw_alerts WHERE coalition"),
            "request": ("raw_requests WHERE id",),
        }
        return any(
            self._query(f"SELECT 1 FROM {place} = {{name:String}} LIMIT 1", {"name": name}).rows
            for place in places[kind]
        )

    def _account(self, account: str, window: Window) -> Explanation:
        params: dict[str, Any] = {"account": account, **window._asdict()}
        changes = self._select(
            Spell,
            "SELECT * FROM memberships WHERE account = {account:String} "
            f"AND since_ts < {{until:Float64}} ORDER BY since_ts DESC LIMIT {MOST_LISTED}",
            **params,
        )
        return Explanation(
            kind="account",
            subject=account,
            window=window,
            standing=self._standing(account, _last_moment(window)),
            treatments=self._treatments(f"account = {{account:String}} AND {WITHIN}", params),
            changes=changes[::-1],
            actions=self._select(Action, _ACTIONS % "[{account:String}]", **params)[::-1],
        )

    def _request(self, request_id: str, _: Window) -> Explanation:
        ((account, ts),) = self._query(
            "SELECT account, ts FROM raw_requests WHERE id = {id:String} ORDER BY ts DESC LIMIT 1",
            {"id": request_id},
        ).rows
        params = {"id": request_id, "account": account, "ts": ts}
        condition = "account = {account:String} AND id = {id:String}"
        return Explanation(
            kind="request",
            subject=request_id,
            window=Window(ts, ts),
            standing=self._standing(account, ts),
            treatments=self._treatments(condition, params),
        )

    def _coalition(self, coalition: str, window: Window) -> Explanation:
        at = _last_moment(window)
        params: dict[str, Any] = {"coalition": coalition, "at": at, **window._asdict()}
        members = self._select(
            Member, f"SELECT * {_SPELLS} AND {_AS_OF} ORDER BY since_ts, account", **params
        )
        alerts = self._select(
            Notice,
            "SELECT * FROM alerts WHERE ts < {until:Float64} AND (coalition = {coalition:String} "
            f"OR has(related, {{coalition:String}})) ORDER BY ts DESC LIMIT {MOST_LISTED}",
            **params,
        )
        standing = Standing(status="dissolved", coalition=coalition)
        if members:
            standing = self._standing(members[-1].account, at)
            standing.since = members[0].since
        ever = f"SELECT account {_SPELLS} AND since_ts < {{until:Float64}}"
        during = f"{ever} AND until_ts > {{since:Float64}}"
        everyone = f"(SELECT groupArray(account) FROM ({ever}))"
        return Explanation(
            kind="coalition",
            subject=coalition,
            window=window,
            standing=standing,
            members=members,
            treatments=self._treatments(f"account IN ({during}) AND {WITHIN}", params),
            alerts=alerts[::-1],
            actions=self._select(Action, _ACTIONS % everyone, **params)[::-1],
        )

    def _treatments(self, condition: str, params: dict[str, Any]) -> list[Treatment]:
        treatments = self._select(Treatment, _TREATMENTS % condition, **params)
        for treatment in treatments:
            if treatment.budget == "coalition":
                account, at = treatment.last_account, treatment.last_ts
                treatment.standing = self._standing(account, at)
                if treatment.standing.status != "linked":
                    treatment.standing = self._standing(account, at + _CLOCK_SLACK)
        return treatments

    def _standing(self, account: str, at: float) -> Standing:
        params: dict[str, Any] = {"account": account, "at": at}
        spell = f"SELECT * FROM memberships WHERE account = {{account:String}} AND {_AS_OF}"
        standing = next(iter(self._select(Standing, spell, **params)), Standing())
        if standing.coalition:
            params["coalition"] = standing.coalition
            ((standing.size,),) = self._query(
                f"SELECT count() {_SPELLS} AND {_AS_OF}",
                params,
            ).rows
            standing.evidence = self._select(
                Evidence,
                """
                SELECT kind, summary, strength FROM (
                    SELECT evidence_kinds, evidence_summaries, evidence_strengths FROM decisions
                    WHERE coalition = {coalition:String} AND ts <= {at:Float64}
                    ORDER BY revision DESC LIMIT 1
                ) ARRAY JOIN
                    evidence_kinds AS kind, evidence_summaries AS summary,
                    evidence_strengths AS strength
                """,
                **params,
            )
        return standing


def _last_moment(window: Window) -> float:
    return min(window.until, _SPELL_END) - 1e-4
