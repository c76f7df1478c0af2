"""A scan's findings as one HTML file."""

from ringfence_services.console.graph import account_graph
from ringfence_services.console.pages import render
from ringfence_services.console.views import Summary, knowledge_chart
from ringfence_services.scan.findings import Findings

DRAWN_COALITIONS = 40


def render_report(findings: Findings, name: str) -> str:
    groups = [*findings.coalitions, *findings.suspected]
    drawings = {
        group.id: (account_graph(group), knowledge_chart({group.id: group.curve}, colour=place))
        for place, group in enumerate(groups[:DRAWN_COALITIONS], 1)
    }
    curves = {"all accounts": findings.curve} | {c.id: c.curve for c in findings.coalitions}
    return render(
        "report.html",
        name=name,
        findings=findings,
        groups=groups,
        summaries=map(Summary.of, groups),
        drawings=drawings,
        chart=knowledge_chart(curves, wide=True),
    )
