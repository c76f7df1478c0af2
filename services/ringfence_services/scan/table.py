"""A scan's findings for a terminal."""

from ringfence.report import CoalitionReport
from ringfence_services.cli.output import print_table
from ringfence_services.scan.findings import Findings

NAMED_MEMBERS = 6
DETAILED_COALITIONS = 20


def print_findings(findings: Findings) -> None:
    print(
        f"{findings.events:,} queries from {findings.accounts:,} accounts, "
        f"{_minute(findings.first_event)} to {_minute(findings.last_event)} UTC"
    )
    if findings.skipped.rows:
        print(f"Rows that could not be read: {findings.skipped.rows:,}")
    linked = sum(len(coalition.members) for coalition in findings.coalitions)
    print(f"Coalitions: {len(findings.coalitions):,}, with {linked:,} accounts")
    rows = [_row(group) for group in (*findings.coalitions, *findings.suspected)]
    if not rows:
        return
    print()
    print_table(list(rows[0]), [list(row.values()) for row in rows])
    for coalition in findings.coalitions[:DETAILED_COALITIONS]:
        names = [_name(member.account) for member in coalition.members[:NAMED_MEMBERS]]
        more = len(coalition.members) - len(names)
        print(f"\n{coalition.id}: {', '.join(names)}" + (f" and {more:,} more" if more else ""))
        for evidence in coalition.evidence:
            print(f"  {evidence.kind}: {evidence.summary}")
    print("\n--json and --html FILE list every account.")


def _row(coalition: CoalitionReport) -> dict[str, object]:
    return {
        "ID": coalition.id,
        "STATUS": coalition.status,
        "ACCOUNTS": len(coalition.members),
        "QUERIES": coalition.rows,
        "EQUIVALENT": round(coalition.equivalent),
        "KNOWLEDGE": f"{coalition.knowledge:9.0%}",
        "SINCE": _minute(min(member.linked_at for member in coalition.members)),
        "LOOKS LIKE": coalition.family or "-",
        "EVIDENCE": ", ".join(dict.fromkeys(evidence.kind for evidence in coalition.evidence)),
    }


def _minute(moment: str) -> str:
    return moment[:16].replace("T", " ")


def _name(account: str) -> str:
    """An id is its owner's text: it must not move the cursor, or pose as two ids."""
    plain = account.isprintable() and not set(account) & set(" ,'\"")
    return account if plain else repr(account)
