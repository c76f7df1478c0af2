"""What an operator's commands do to the ledger and the linker."""

from ringfence.collusion.changes import Change
from ringfence.collusion.linker import Linker
from ringfence.policy.ledger import Ledger
from ringfence.policy.notices import Notices
from ringfence_schemas.events import Command


def obey(command: Command, ledger: Ledger, linker: Linker, notices: Notices) -> list[Change]:
    """Returns the changes to coalitions, which the ledger has yet to follow."""
    accounts, ts = list(dict.fromkeys(command.accounts)), command.ts
    actors = list(dict.fromkeys(ledger.actor(account, ts) for account in accounts))
    notices.revisit(actors)
    if command.action in ("link", "exempt", "unexempt"):
        for actor in actors:
            ledger.exempt(actor, command.action == "exempt")
    forgotten = []
    match command.action:
        case "link":
            return linker.link(actors, ts)
        case "unlink":
            return linker.unlink(actors, ts)
        case "grant":
            _grant(command, accounts, ledger)
        case "exempt":
            forgotten = actors
        case "erase":
            for account in accounts:
                ledger.erase(account)
            forgotten = [actor for actor in actors if not ledger.roster.accounts_of(actor)]
    return [change for actor in forgotten for change in linker.forget(actor, ts)]


def _grant(command: Command, accounts: list[str], ledger: Ledger) -> None:
    for model, terms in ledger.terms.items():
        for account in accounts if command.model in ("", model) else ():
            book = ledger.book(model, terms.policy.period_of(command.ts))
            ledger.grant(book, account, command.amount)
