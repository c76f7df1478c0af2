"""Who is asking, and the names under which callers share a budget."""

from typing import NamedTuple

ORGANISATION = "org:"
COALITION = "coalition:"
_ESCAPED = "account:"


class Caller(NamedTuple):
    account: str
    org: str = ""
    plan: float = 0.0  # 0 is the default plan
    signals: tuple[int, int, int] = (0, 0, 0)  # from `Key.signals`


def actor_of(account: str, org: str = "") -> str:
    """The unit that the linker sees: a declared organisation, or else the account.

    An account's id is escaped so that it can never pose as an organisation or a coalition.
    """
    if org:
        return ORGANISATION + org
    return _ESCAPED + account if ":" in account else account


def name_of(group: str) -> str:
    """The account, organisation or coalition id that a group stands for."""
    return group.split(":", 1)[-1]
