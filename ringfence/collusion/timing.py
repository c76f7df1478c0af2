"""Picks out the moments that timing evidence is made of: wakes, and new accounts' openings."""

from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np

from ringfence.collusion.columns import count_in, earlier, grown
from ringfence.collusion.docket import Docket, Lead, Rows
from ringfence.collusion.lockstep import Lockstep
from ringfence.collusion.relay import OPENING, Activity, Relay

ASLEEP = 300.0  # seconds of silence; so nothing that happens within seconds is timing evidence
PUNCTUAL = 30.0
POPULATED = 10  # returns of known accounts


class Timing(msgspec.Struct):
    activity: Activity = msgspec.field(default_factory=Activity)
    slept: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.float32))  # last time
    lockstep: Lockstep = msgspec.field(default_factory=Lockstep)
    relay: Relay = msgspec.field(default_factory=Relay)

    def sift(self, rows: Rows, docket: Docket) -> Iterator[Lead]:
        seen, size, accounts = self.activity, len(docket.names), rows.accounts
        seen.first, seen.last = grown(seen.first, size), grown(seen.last, size, -np.inf)
        seen.requests, seen.squares = grown(seen.requests, size), grown(seen.squares, size)
        before = earlier(accounts)
        gaps = rows.ts - np.where(before < 0, seen.last[accounts], rows.ts[before])
        np.maximum.at(seen.last, accounts, rows.ts)
        at = np.flatnonzero(gaps > 0)  # the rows of one request share its time
        accounts, ts, gaps = accounts[at], rows.ts[at], gaps[at]
        ordinal = count_in(seen.requests, accounts)
        first = ordinal == 0
        seen.first[accounts[first]] = ts[first]
        opening = ~first & (ordinal <= OPENING)
        np.add.at(seen.squares, accounts[opening], gaps[opening] ** 2)
        woke, populated = self._wakes(accounts, gaps, size), self.lockstep.returns >= POPULATED
        wake, opened = partial(self.lockstep.wake, docket), partial(self.relay.opened, docket, seen)
        for place, *details in zip(
            at[woke].tolist(), accounts[woke].tolist(), ts[woke].tolist(), strict=True
        ):
            yield place, wake, tuple(details)
        for one in np.flatnonzero(ordinal == OPENING).tolist():
            yield int(at[one]), opened, (int(accounts[one]), float(ts[one]), populated)

    def _wakes(self, accounts: np.ndarray, gaps: np.ndarray, size: int) -> np.ndarray:
        """Positions of requests after a sleep, unless it was as long as the last: a poller's."""
        at = np.flatnonzero(gaps > ASLEEP)
        if not len(at):
            return at
        self.slept = grown(self.slept, size)
        accounts, slept = accounts[at], np.minimum(gaps[at], 1e9).astype(np.float32)
        before = earlier(accounts)
        previous = np.where(before < 0, self.slept[accounts], slept[before])
        self.slept[accounts] = slept
        return at[np.abs(slept - previous) > PUNCTUAL]
