"""An extraction audit's findings, for the terminal and as a page."""

from ringfence_services.audit.extraction.audit import Findings, Outcome
from ringfence_services.console.charts import bar_chart, line_chart
from ringfence_services.console.pages import percent, renderer


def _outcomes(findings: Findings) -> dict[str, Outcome]:
    both = {"your endpoint": findings, "undefended": findings.undefended}
    return {name: outcome for name, outcome in both.items() if outcome}


def describe(findings: Findings) -> str:
    lines = [
        f"Attack {findings.attack}: {findings.accounts:,} account(s), up to "
        f"{findings.queries:,} queries, best of {len(findings.runs)} run(s)",
        "",
        f"Fidelity of the copy on {findings.test_rows:,} held-out rows",
        f"  guessing       {percent(findings.guess):>6}",
    ]
    for name, outcome in _outcomes(findings).items():
        each = ", ".join(percent(run.fidelity) for run in outcome.runs)
        lines.append(
            f"  {name:<14} {percent(outcome.fidelity):>6}  from {outcome.answered:,} answers "
            f"(runs: {each})"
        )
    if not findings.undefended:
        lines.append("  undefended     add --baseline to attack --truth-url as well")
    agreement = "none" if findings.honest_agreement is None else percent(findings.honest_agreement)
    return "\n".join(
        [
            *lines,
            "",
            f"Honest callers, {findings.honest_rows:,} rows before and after the runs",
            f"  same class     {agreement:>6}",
            f"  refused        {percent(findings.honest_refused):>6}",
        ]
    )


def draw(findings: Findings) -> str:
    outcomes = _outcomes(findings)
    gain = {"guessing": findings.guess} | {n: outcome.fidelity for n, outcome in outcomes.items()}
    cost = {
        "same class as the bare model": findings.honest_agreement or 0.0,
        "refused": findings.honest_refused or 0.0,
    }
    curves = {name: outcome.curve for name, outcome in outcomes.items()}
    return renderer("ringfence_services.audit")(
        "extraction.html",
        findings=findings,
        outcomes=outcomes,
        gain=bar_chart(gain, most=1, text=percent),
        cost=bar_chart(cost, most=1, text=percent),
        curve=line_chart(
            curves,
            x_label="answers that the thief learned from",
            y_label="fidelity",
            x_scale="log",
            y_scale="percent",
            y_range=(0, 1),
            width=1080,
        ),
    )
