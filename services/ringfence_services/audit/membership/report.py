"""A membership audit's findings, for the terminal and as a page."""

from ringfence_services.audit.membership.audit import Findings
from ringfence_services.audit.membership.scoring import Outcome
from ringfence_services.console.charts import line_chart
from ringfence_services.console.pages import percent, renderer


def _outcomes(findings: Findings) -> dict[str, Outcome]:
    targets = {"your endpoint": findings.attacks, "undefended": findings.undefended or {}}
    return {
        f"{attack}, {target}": outcome
        for target, outcomes in targets.items()
        for attack, outcome in outcomes.items()
    }


def describe(findings: Findings) -> str:
    lines = [
        f"{findings.members:,} members and as many others, {findings.accounts:,} account(s)",
        "",
        f"{'':30}{'answered':>9}{'AUC':>7}{'TPR at 1%':>11}{'at 0.1%':>9}{'ε at least':>12}",
    ]
    lines += [
        f"{name:30}{o.answered:9,}{o.auc:7.3f}{percent(o.tpr_at_1_percent):>11}"
        f"{percent(o.tpr_at_01_percent):>9}{o.epsilon:12.2f}"
        for name, o in _outcomes(findings).items()
    ]
    if findings.honest_rows:
        lines += [
            "",
            f"Honest callers, {findings.honest_rows:,} rows: same class "
            f"{percent(findings.honest_agreement)}, refused {percent(findings.honest_refused)}",
        ]
    return "\n".join([*lines, "", "An audit can refute a claim of privacy, but never prove one."])


def draw(findings: Findings) -> str:
    outcomes = _outcomes(findings)
    curves = {name: outcome.curve for name, outcome in outcomes.items()}
    curves["guessing"] = [(rate, rate) for rate, _ in next(iter(curves.values()))]
    return renderer("ringfence_services.audit")(
        "membership.html",
        findings=findings,
        outcomes=outcomes,
        curve=line_chart(
            curves,
            x_label="share of others taken for members",
            y_label="members found",
            x_scale="log",
            y_scale="percent",
            y_range=(0, 1),
            width=1080,
        ),
    )
