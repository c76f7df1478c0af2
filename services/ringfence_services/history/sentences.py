"""Words an explanation for a person."""

from collections.abc import Iterator
from datetime import datetime
from itertools import dropwhile

from ringfence_schemas.decisions import iso
from ringfence_services.history.explanation import (
    MOST_LISTED,
    REFUSALS,
    Action,
    Explanation,
    Spell,
    Standing,
    Treatment,
)
from ringfence_services.history.window import END_OF_TIME, Window

_OUTCOMES = {
    "answered": "answered",
    "observed": "read from a log, unguarded",
    "repeated": "given the stored answer to an exact repeat, free",
    "refused": "refused with 429",
    "too-large": "refused with 413",
    "unavailable": "refused with 503",
    "failed": "not charged, because the model server failed or gave unusable outputs",
}
_POOLS = {
    "service": "the service pool (shared by all default-plan accounts)",
    "off-support": "the off-support pool (shared by all strange or derived inputs)",
}
_ACTIONS = {
    "link": "linked",
    "unlink": "unlinked",
    "exempt": "exempted",
    "unexempt": "ended the exemption of",
    "erase": "erased",
}


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def moment(time: str) -> str:
    return datetime.fromisoformat(time).strftime("%a %Y-%m-%d %H:%M:%S UTC")


def _span(window: Window) -> str:
    since = f" from {moment(iso(window.since))}" if window.since else ""
    return since + (f" until {moment(iso(window.until))}" if window.until < END_OF_TIME else "")


def _status(standing: Standing | Spell) -> str:
    return {
        "linked": f"linked into coalition {standing.coalition}",
        "suspected": f"suspected of being in coalition {standing.coalition}, with no joint budget",
        "exempt": "exempt from its budgets",
    }.get(standing.status, "in no coalition")


def _budget(treatment: Treatment) -> str:
    standing = treatment.standing or Standing()
    if treatment.budget in _POOLS:
        return _POOLS[treatment.budget]
    if standing.status == "linked":
        sharers = counted(standing.size, "account")
        return f"the joint budget of coalition {standing.coalition} ({sharers})"
    if treatment.budget == "coalition":
        return "the joint budget of its coalition"
    return (
        f"the plan of organisation {treatment.org}" if treatment.org else "the account's own plan"
    )


def _shortfall(treatment: Treatment) -> Iterator[str]:
    spent, plan, rows = treatment.last_spent, treatment.last_allowance, treatment.last_rows
    request = "The request" if treatment.requests == 1 else "The last request"
    yield (
        f"{request} had {counted(rows, 'row')}, and {spent:,.0f} of {plan:,.0f} equivalent "
        "queries were already spent."
    )
    if spent + rows <= plan:
        yield "So the limit was the plan's precision, which caps answers however little they teach."


def _cause(treatment: Treatment) -> Iterator[str]:
    budget = _budget(treatment)
    if treatment.outcome == "refused":
        yield f"Too little was left of {budget}."
    elif treatment.outcome == "too-large":
        yield f"One batch was larger than the whole of {budget}."
    elif treatment.outcome == "unavailable":
        yield f"The sidecar could not reach the ledger and had no lease left on {budget}."
    elif treatment.outcome == "answered":
        least, most = f"{treatment.least_noise:.2g}", f"{treatment.most_noise:.2g}"
        noise = f"The noise was {least if least == most else f'{least} to {most}'}"
        used = f"{'up to ' * (treatment.requests > 1)}{treatment.most_used:.0%} used"
        yield f"{noise}, set by {budget}, which was {used}." if treatment.budget else f"{noise}."
    if treatment.last_allowance:
        yield from _shortfall(treatment)
    if treatment.off_support_rows:
        strays = counted(treatment.off_support_rows, "row")
        yield f"Strange or derived inputs, which get more noise: {strays}."
    if treatment.offline_requests:
        offline = counted(treatment.offline_requests, "request")
        yield f"Served under local limits while the ledger was out of reach: {offline}."


def _treatment(treatment: Treatment) -> Iterator[str]:
    verb = "was" if treatment.requests == 1 else "were"
    if treatment.shadow and treatment.outcome in (*REFUSALS, "answered"):
        verb = "passed in shadow mode, and would have been"
    when = f"At {moment(treatment.first)}"
    if treatment.first != treatment.last:
        when = f"From {moment(treatment.first)} to {moment(treatment.last)}"
    size = f"{counted(treatment.requests, 'request')} ({counted(treatment.total_rows, 'row')})"
    yield f"{when}, {size} to {treatment.model} {verb} {_OUTCOMES[treatment.outcome]}."
    yield from (f"  {sentence}" for sentence in _cause(treatment))
    if treatment.outcome in REFUSALS and treatment.requests > 1:
        yield f"  The last of them was request {treatment.last_id}."


def _action(action: Action, whom: str) -> str:
    if action.action == "grant":
        model = f" on {action.model}" if action.model else ""
        deed = f"granted {whom} {action.amount:,.0f} more equivalent queries{model}"
    else:
        deed = f"{_ACTIONS[action.action]} {whom}"
    reason = f": {action.reason}" if action.reason else "."
    return f"{action.operator or 'An operator'} {deed}{reason}"


def _headline(explanation: Explanation) -> str:
    subject, treatments = explanation.subject, explanation.treatments
    if explanation.kind == "request":
        return f"Request {subject} came from account {treatments[0].last_account}."
    sent = sum(treatment.requests for treatment in treatments)
    refused = sum(t.requests for t in treatments if t.outcome in REFUSALS and not t.shadow)
    sender = "Account" if explanation.kind == "account" else "The accounts of coalition"
    outcome = f", of which {refused:,} {'was' if refused == 1 else 'were'} refused."
    spared = sum(t.requests for t in treatments if t.outcome in REFUSALS and t.shadow)
    return (
        f"{sender} {subject} sent {counted(sent, 'request')}{_span(explanation.window)}"
        f"{outcome if refused else '. None was refused.' if sent else '.'}"
        f"{f' Shadow mode spared {spared:,}.' if spared else ''}"
    )


def _standing(explanation: Explanation) -> Iterator[str]:
    standing = explanation.standing
    opening = "It is" if explanation.window.until == END_OF_TIME else "By then it was"
    since = (
        f", since {moment(standing.since)}" if standing.since and standing.status != "clear" else ""
    )
    size = f" ({counted(standing.size, 'account')})" if standing.size else ""
    if explanation.kind == "request":
        opening = "The account was then"
    if explanation.kind != "coalition":
        yield f"{opening} {_status(standing)}{size}{since}."
    elif explanation.members:
        names = [member.account for member in explanation.members[:MOST_LISTED]]
        more = standing.size - len(names)
        yield f"{opening} {standing.status}{size}{since}."
        yield f"  Members: {', '.join(names)}{f' and {more:,} more' if more > 0 else ''}."
    else:
        yield f"{opening} without members."
    yield from _evidence(standing)


def _evidence(standing: Standing) -> Iterator[str]:
    yield from (f"  Evidence ({item.kind}): {item.summary}" for item in standing.evidence)


def _timeline(explanation: Explanation) -> Iterator[str]:
    changes = dropwhile(lambda spell: spell.status == "clear", explanation.changes)
    events = [
        (action.time, _action(action, "it" if explanation.kind == "account" else "members"))
        for action in explanation.actions
    ]
    events += [(spell.since, f"It was then {_status(spell)}.") for spell in changes]
    for alert in explanation.alerts:
        related = f" Related: {', '.join(alert.related)}." if alert.related else ""
        family = f" Resembles: {alert.family}." if alert.family else ""
        events.append((alert.time, f"Alert ({alert.kind}): {alert.summary}{related}{family}"))
    if events:
        yield from ("", "Timeline:")
    for time, text in sorted(events, key=lambda event: event[0]):
        yield f"  {moment(time)}  {text}"


def sentences(explanation: Explanation) -> list[str]:
    """Lines of text, with refusals first."""
    lines = [_headline(explanation), ""]
    for treatment in sorted(explanation.treatments, key=lambda t: t.outcome not in REFUSALS):
        lines += _treatment(treatment)
        then = treatment.standing
        if (
            treatment.outcome in REFUSALS
            and then
            and then.coalition != explanation.standing.coalition
        ):
            lines += _evidence(then)
    if explanation.treatments:
        lines.append("")
    lines += [*_standing(explanation), *_timeline(explanation)]
    return lines + [f"A {kind} has the same name: see --kind {kind}." for kind in explanation.also]
