"""What the console asks of the history."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from ringfence.report import CoalitionReport, Member
from ringfence_schemas.decisions import Evidence, iso
from ringfence_services.console.views import Summary

Row = dict[str, Any]
Sql = Callable[[str, Mapping[str, Any]], Awaitable[tuple[Sequence[str], Sequence[Sequence[Any]]]]]

LISTED_COALITIONS = 100
_MEMBERS = "FROM memberships WHERE current = 1 AND has({ids:Array(String)}, coalition)"
_EVIDENCE = (
    "SELECT * FROM evidence WHERE has({ids:Array(String)}, coalition) ORDER BY strength DESC"
)


class Records:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    async def traffic(self, since: float) -> Row:
        (row,) = await self._rows(
            "SELECT sumIf(rows, outcome IN ('answered', 'observed', 'repeated')) AS answered, "
            "countIf(outcome IN ('refused', 'too-large', 'unavailable')) AS refused, "
            "uniq(account) AS callers FROM requests "
            "WHERE time >= {day:DateTime}",
            day=int(since),
        )
        return row

    async def totals(self) -> Row:
        (row,) = await self._rows(
            "SELECT countIf(status = 'linked') AS linked, count() AS groups, "
            "sumIf(size, status = 'linked') AS accounts FROM coalitions"
        )
        return row

    async def summaries(self, only: str = "") -> list[Summary]:
        """The largest coalitions, linked ones first."""
        found = await self._rows(
            "SELECT coalition, status, size FROM coalitions "
            "WHERE {only:String} = '' OR coalition = {only:String} "
            "ORDER BY status, size DESC, coalition LIMIT {most:UInt64}",
            only=only,
            most=LISTED_COALITIONS,
        )
        if not found:
            return []
        ids = [row["coalition"] for row in found]
        evidence = await self._grouped(_EVIDENCE, ids=ids)
        readings = await self._grouped(
            "SELECT name, rows, equivalent, knowledge FROM leakage WHERE scope = 'coalition' "
            "AND has({ids:Array(String)}, name) ORDER BY ts DESC LIMIT 1 BY name, model",
            ids=ids,
        )
        families = await self._grouped(
            "SELECT coalition, family FROM alerts WHERE family != '' "
            "AND has({ids:Array(String)}, coalition) ORDER BY ts DESC LIMIT 1 BY coalition",
            ids=ids,
        )

        def summary(coalition: str, status: str, size: int) -> Summary:
            latest = readings[coalition]
            return Summary(
                coalition,
                status,
                size,
                rows=sum(row["rows"] for row in latest) if latest else None,
                equivalent=sum(row["equivalent"] for row in latest) if latest else None,
                knowledge=max((row["knowledge"] for row in latest), default=None),
                family=next((row["family"] for row in families[coalition]), None),
                kinds=sorted(row["kind"] for row in evidence[coalition]),
            )

        return [summary(**row) for row in found]

    async def details(self, summaries: Sequence[Summary]) -> list[CoalitionReport]:
        if not summaries:
            return []
        ids = [summary.id for summary in summaries]
        members = await self._grouped(
            f"SELECT coalition, account, since_ts {_MEMBERS} ORDER BY since_ts, account", ids=ids
        )
        usage = await self._rows(
            "SELECT account, sum(answered_rows) AS answered FROM daily_usage "
            f"WHERE account IN (SELECT account {_MEMBERS}) GROUP BY account",
            ids=ids,
        )
        rows = {row["account"]: row["answered"] for row in usage}
        evidence = await self._grouped(_EVIDENCE, ids=ids)
        edges = await self._grouped(
            "SELECT coalition, a, b, kind, strength FROM edges WHERE (coalition, ts) IN "
            "(SELECT coalition, max(ts) FROM edges WHERE has({ids:Array(String)}, coalition) "
            "GROUP BY coalition)",
            ids=ids,
        )
        return [
            CoalitionReport(
                id=s.id,
                status="linked" if s.status == "linked" else "suspected",
                knowledge=s.knowledge or 0.0,
                equivalent=s.equivalent or 0.0,
                rows=sum(rows.get(row["account"], 0) for row in members[s.id]),
                family=s.family,
                evidence=tuple(Evidence(row["kind"], row["summary"]) for row in evidence[s.id]),
                members=[
                    Member(row["account"], iso(row["since_ts"]), rows.get(row["account"], 0))
                    for row in members[s.id]
                ],
                edges=[(e["a"], e["b"], e["kind"], e["strength"] or 0.0) for e in edges[s.id]],
                curve=[],
            )
            for s in summaries
        ]

    async def curves(
        self, scope: str, names: Sequence[str]
    ) -> dict[str, list[tuple[float, float]]]:
        """A curve for each name and model, with at most a few hundred points."""
        found = await self._rows(
            "SELECT name, model, arrayMap(p -> p.1, kept) AS times, "
            "arrayMap(p -> p.2, kept) AS shares FROM ("
            "SELECT name, model, arraySort(groupArray((ts, knowledge))) AS points, "
            "arrayFilter((p, i) -> (length(points) - i) % (intDiv(length(points), 200) + 1) = 0, "
            "points, arrayEnumerate(points)) AS kept FROM leakage "
            "WHERE scope = {scope:String} AND has({names:Array(String)}, name) "
            "GROUP BY name, model)",
            scope=scope,
            names=list(names),
        )
        several = len({row["model"] for row in found}) > 1
        curves = {}
        for row in sorted(found, key=lambda row: (names.index(row["name"]), row["model"])):
            label = (row["name"] or "all accounts") + f" ({row['model']})" * several
            curves[label] = list(zip(row["times"], row["shares"], strict=True))
        return curves

    async def alerts(self, coalition: str = "") -> list[Row]:
        return await self._rows(
            "SELECT ts, kind, summary, coalition FROM alerts WHERE {only:String} = '' "
            "OR coalition = {only:String} OR has(related, {only:String}) ORDER BY ts DESC LIMIT 12",
            only=coalition,
        )

    async def actions(self, account: str = "", most: int = 200) -> list[Row]:
        return await self._rows(
            "SELECT ts, action, arraySlice(accounts, 1, 5) AS named, size, model, amount, "
            "operator, reason FROM actions WHERE {only:String} = '' "
            "OR has(accounts, {only:String}) ORDER BY ts DESC LIMIT {most:UInt64}",
            only=account,
            most=most,
        )

    async def decisions(self, account: str) -> list[Row]:
        return await self._rows(
            "SELECT * FROM decisions WHERE account = {name:String} ORDER BY revision DESC LIMIT 20",
            name=account,
        )

    async def usage(self, account: str) -> list[Row]:
        return await self._rows(
            "SELECT * FROM daily_usage WHERE account = {name:String} ORDER BY day DESC LIMIT 60",
            name=account,
        )

    async def _rows(self, query: str, **params: Any) -> list[Row]:
        columns, rows = await self._sql(query, params)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    async def _grouped(self, query: str, **params: Any) -> dict[str, list[Row]]:
        """Rows by the value of their first column."""
        groups = defaultdict(list)
        for row in await self._rows(query, **params):
            groups[next(iter(row.values()))].append(row)
        return groups
