"""A scan's findings for a terminal."""

from collections.abc import Iterator

from ringfence.report import CoalitionReport
from ringfence_services.scan.findings import Findings

NAMED_MEMBERS = 6
DETAILED_COALITIONS = 20


def describe(findings: Findings) -> Iterator[str]:
    yield (
        f"{findings.events:,} queries from {findings.accounts:,} accounts, "
        f"{_minute(findings.first_event)} to {_minute(findings.last_event)} UTC"
    )
    if findings.skipped.rows:
        yield f"{findings.skipped.rows:,} more rows could not be read"
    linked = sum(len(coalition.members) for coalition in findings.coalitions)
    yield f"Coalitions: {len(findings.coalitions):,}, with {linked:,} accounts"
    groups = [*findings.coalitions, *findings.suspected]
    if not groups:
        return
    yield ""
    yield from _columns([_HEADINGS, *map(_row, groups)])
    for coalition in findings.coalitions[:DETAILED_COALITIONS]:
        names = [_printable(member.account) for member in coalition.members[:NAMED_MEMBERS]]
        more = len(coalition.members) - len(names)
        yield ""
        yield f"{coalition.id}: {', '.join(names)}" + (f" and {more:,} more" if more else "")
        for evidence in coalition.evidence:
            yield f"  {evidence.kind}: {evidence.summary}"
    yield ""
    yield "--json and --html FILE list every account."


_HEADINGS = (
    *("ID", "STATUS", "ACCOUNTS", "QUERIES", "EQUIVALENT", "KNOWLEDGE"),
    *("SINCE", "FAMILY", "EVIDENCE"),
)
_NUMERIC = range(2, 6)


def _row(coalition: CoalitionReport) -> tuple[str, ...]:
    return (
        coalition.id,
        coalition.status,
        f"{len(coalition.members):,}",
        f"{coalition.rows:,}",
        f"{coalition.equivalent:,.0f}",
        f"{coalition.knowledge:.0%}",
        _minute(min(member.linked_at for member in coalition.members)),
        coalition.family or "-",
        ", ".join(dict.fromkeys(evidence.kind for evidence in coalition.evidence)),
    )


def _columns(rows: list[tuple[str, ...]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(widths[i]) if i in _NUMERIC else cell.ljust(widths[i])
            for i, cell in enumerate(row)
        )
        yield "  ".join(cells).rstrip()


def _minute(moment: str) -> str:
    return moment[:16].replace("T", " ")


def _printable(account: str) -> str:
    """An id is its owner's text: it must not move the cursor, or pose as two ids."""
    plain = account.isprintable() and not set(account) & set(" ,'\"")
    return account if plain else repr(account)
