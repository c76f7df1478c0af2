"""Numbers the accounts, and decides when what a detector saw amounts to a finding."""

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ringfence.collusion.coalitions import Coalitions
from ringfence.collusion.columns import grown
from ringfence.collusion.group import Finding
from ringfence_schemas.decisions import Evidence

PROOF = 6.0  # decades of evidence that accuse an account
GATEWAY_MOST = 1.5  # of them may come from a shared signal, which is thus never enough alone
GATEWAY_LEAST = 0.8
WORTH_FILING = PROOF - GATEWAY_MOST
SIGNALS = ("network address", "client", "means of payment")
SIGNAL_BUCKETS = 1 << 16
SMALL_SERVICE = 3_000  # accounts


class Rows(NamedTuple):
    """Consecutive queries to one model."""

    first: int  # the number of the first of them, among that model's
    ts: np.ndarray
    accounts: np.ndarray
    ordinal: np.ndarray  # rows that its account had sent to the model before
    sent: np.ndarray  # by account, up to the last of these rows
    coords: np.ndarray
    traits: np.ndarray

    def sent_before(self, account: int, row: int) -> int:
        """How many rows the account had sent before the one numbered `row`."""
        later = np.count_nonzero(self.accounts[row - self.first :] == account)
        return int(self.sent[account] - later)


# A row that needs a closer look: its position in the batch, and the call that takes it.
Lead = tuple[int, Callable[..., None], tuple[object, ...]]


class Docket(msgspec.Struct, dict=True):
    book: Coalitions = msgspec.field(default_factory=Coalitions)
    names: list[str | None] = []  # None once erased
    signals: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 3), np.uint64))
    accused: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, bool))  # ever
    holders: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(SIGNAL_BUCKETS, np.int32))

    @cached_property
    def numbers(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names) if name is not None}

    @property
    def crowding(self) -> float:
        """Further decades to ask for: the more accounts, the odder the oddest honest one."""
        return max(math.log10(len(self.names) / SMALL_SERVICE), 0)

    def enrol(self, actors: list[str], signals: np.ndarray) -> np.ndarray:
        """Each actor's number. An account keeps the signals that it first came with."""
        numbers, known = self.numbers, len(self.names)
        found = list(map(numbers.get, actors))
        if None in found:
            firsts = []
            for at, actor in enumerate(actors):
                if found[at] is None:
                    found[at] = number = numbers.setdefault(actor, len(self.names))
                    if number == len(self.names):
                        self.names.append(actor)
                        firsts.append(at)
            self.accused = grown(self.accused, len(self.names))
            self.accused[known : len(self.names)] = [
                actors[at] in self.book.accused for at in firsts
            ]
            self.signals = grown(self.signals, len(self.names))
            self.signals[known : len(self.names)] = fresh = signals[firsts]
            np.add.at(self.holders, _bucket(fresh).ravel(), np.int32(1))
        return np.array(found, np.int64)

    def erase(self, actor: str) -> None:
        """What detectors hold under its number can never be named again."""
        if (number := self.numbers.pop(actor, None)) is not None:
            self.names[number] = None
            self.signals[number] = 0

    def coalition_of(self, account: int) -> str:
        """The linked coalition that the account is in, or an empty string."""
        return self.book.linked_group(self.names[account] or "")

    def company(self, account: int) -> int:
        name = self.coalition_of(account)
        return len(self.book.groups[name].members) if name else 0

    def allied(self, account: int, other: int) -> bool:
        """Whether a tie from `account` to `other` would change no coalition."""
        theirs = self.coalition_of(other)
        return not theirs or theirs == self.coalition_of(account)

    def named(self, accounts: Iterable[int]) -> tuple[str, ...]:
        return tuple(name for at in dict.fromkeys(accounts) if (name := self.names[at]) is not None)

    def file(
        self,
        account: int,
        partners: Iterable[int],
        evidence: Evidence,
        ts: float,
        model: str | None = None,
        family: str | None = None,
        proof: float = PROOF,
    ) -> bool:
        """Accuse the account if this evidence, with any rare signal it shares, is proof."""
        actor, others = self.names[account], self.named(at for at in partners if at != account)
        if actor is None or actor in self.book.cleared:
            return False
        shared = self._shared_signal(account, others)
        if evidence.strength + (shared.strength if shared else 0) < proof:
            return False
        self.accused[account] = True
        self.book.accuse(actor, Finding(evidence, model, family), others, ts)
        if shared:
            self.book.accuse(actor, Finding(shared, model), (), ts)
        return True

    def _shared_signal(self, account: int, others: tuple[str, ...]) -> Evidence | None:
        for kind, signal in enumerate(self.signals[account].tolist()):
            if not signal:
                continue
            strength = math.log10(len(self.names) / self.holders.item(_bucket(signal))) - 0.5
            if strength < GATEWAY_LEAST:
                continue
            accused = (self.numbers[other] for other in others if other in self.book.accused)
            if sum(self.signals.item(at, kind) == signal for at in accused) >= 2:
                summary = f"They share a {SIGNALS[kind]} that few other accounts use."
                return Evidence("gateway", summary, round(min(strength, GATEWAY_MOST), 1))
        return None


def _bucket(signal: Any) -> Any:
    return (signal >> 1) % SIGNAL_BUCKETS
