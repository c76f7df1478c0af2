"""Which accounts share which budget."""

from collections.abc import Iterable

import msgspec

from ringfence.caller import ORGANISATION


class Member(msgspec.Struct, array_like=True, gc=False):
    actor: str
    first_seen: float
    last_seen: float
    ordinary_rows: int = 0


class Roster(msgspec.Struct):
    """An account belongs to an actor (itself or its organisation), which may be in a coalition."""

    accounts: dict[str, Member] = {}
    organisations: dict[str, dict[str, None]] = {}  # actor -> accounts; dicts keep their order
    coalitions: dict[str, dict[str, None]] = {}  # group -> actors
    groups: dict[str, str] = {}  # actor -> group, for linked actors alone
    exempt: dict[str, bool] = {}
    first_seen: dict[str, float] = {}  # of actors that have sent enough to become established

    def group_of(self, account: str) -> str:
        actor = self.accounts[account].actor
        return self.groups.get(actor, actor)

    def accounts_of(self, group: str) -> list[str]:
        return [
            account
            for actor in self.coalitions.get(group, (group,))
            for account in self._accounts_of_actor(actor)
        ]

    def enrol(self, account: str, actor: str, ts: float) -> Member:
        """Add an account, or move it to the actor that the gateway now names."""
        member = self.accounts.get(account)
        if member is None:
            member = self.accounts[account] = Member(actor, ts, ts)
        else:
            _discard(self.organisations, member.actor, account)
            member.actor = actor
        if actor.startswith(ORGANISATION):
            self.organisations.setdefault(actor, {})[account] = None
        return member

    def assign(self, actor: str, coalition: str) -> None:
        """Put an actor in a coalition's group, or in none if that is empty."""
        _discard(self.coalitions, self.groups.pop(actor, ""), actor)
        if coalition:
            self.groups[actor] = coalition
            self.coalitions.setdefault(coalition, {})[actor] = None

    def remove(self, account: str) -> bool:
        """Returns whether it was its actor's last account; the actor then goes too."""
        actor = self.accounts.pop(account).actor
        _discard(self.organisations, actor, account)
        if actor in self.organisations:
            return False
        self.assign(actor, "")
        self.exempt.pop(actor, None)
        self.first_seen.pop(actor, None)
        return True

    def dispensable(self, account: str, silent_since: float) -> bool:
        """Links and exemptions last for ever, and established status through a long silence."""
        member = self.accounts[account]
        if member.actor in self.groups or member.actor in self.exempt:
            return False
        return member.actor not in self.first_seen or member.last_seen < silent_since

    def _accounts_of_actor(self, actor: str) -> Iterable[str]:
        if actor.startswith(ORGANISATION):
            return self.organisations.get(actor, ())
        account = actor.split(":", 1)[-1]
        member = self.accounts.get(account)
        return (account,) if member and member.actor == actor else ()


def _discard(sets: dict[str, dict[str, None]], name: str, item: str) -> None:
    if name in sets:
        del sets[name][item]
        if not sets[name]:
            del sets[name]
