"""The demo's results, for the terminal and as a page."""

import textwrap
from collections.abc import Iterator

from ringfence_services.console.charts import bar_chart
from ringfence_services.console.graph import account_graph
from ringfence_services.console.pages import percent, renderer
from ringfence_services.demo.story import CUSTOMERS, PLAN, QUERIES, STOLEN_ROWS, THIEVES, Results

WIDTH = 80
BAR_WIDTH = 30
NAMED_MEMBERS = 4
SCENE = (
    f"A network reads handwritten digits, and each account may ask it {PLAN} times. "
    f"{len(CUSTOMERS)} customers use it. A thief who owns {STOLEN_ROWS} digits opens "
    f"{len(THIEVES)} accounts, and tries to copy it with {QUERIES:,} variations of them."
)


def describe(results: Results, encoding: str) -> Iterator[str]:
    full, empty = "█░" if encoding.lower().startswith("utf") else "#."

    def bar(name: str, share: float, note: str = "") -> str:
        drawn = (full * round(share * BAR_WIDTH)).ljust(BAR_WIDTH, empty)
        return f"  {name:<20} {drawn} {percent(share):>6}  {note}".rstrip()

    yield from ("", textwrap.fill(SCENE, WIDTH), "", "Who was linked, and why")
    yield (
        f"  {results.linked(THIEVES)} of the thief's {len(THIEVES)} accounts, and "
        f"{results.linked(CUSTOMERS)} of the {len(CUSTOMERS)} customers"
    )
    for found in results.coalitions:
        names = sorted(member.account for member in found.members)
        more = f" and {len(names) - NAMED_MEMBERS} more" * (len(names) > NAMED_MEMBERS)
        yield f"  {found.id}: {', '.join(names[:NAMED_MEMBERS])}{more}"
        reasons = [f"{evidence.kind}: {evidence.summary}" for evidence in found.evidence]
        for reason in reasons + [f"looks like: {found.family}"] * bool(found.family):
            yield textwrap.fill(reason, WIDTH, initial_indent=" " * 4, subsequent_indent=" " * 6)
    yield from ("", "The thief's copy: how often it agrees with the model")
    for defence, theft in results.thefts.items():
        yield bar(defence, theft.fidelity, f"{theft.answered:>5,} answers")
    honest = results.honest
    yield from ("", "Honest accuracy: how often customers got the right digit")
    yield bar("bare model", results.bare_accuracy)
    refusals = f"{honest.sent - honest.answered} of {honest.sent} refused"
    yield bar("Ringfence", honest.agreement or 0.0, refusals)


def draw(results: Results) -> str:
    thefts = results.thefts.items()
    accuracy = {"bare model": results.bare_accuracy, "Ringfence": results.honest.agreement or 0.0}
    return renderer(__package__)(
        "demo.html",
        scene=SCENE,
        results=results,
        thieves=THIEVES,
        customers=CUSTOMERS,
        copies=bar_chart({name: theft.fidelity for name, theft in thefts}, most=1, text=percent),
        answers=bar_chart({name: theft.answered for name, theft in thefts}),
        accuracy=bar_chart(accuracy, most=1, text=percent),
        graph=account_graph,
    )
