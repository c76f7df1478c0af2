"""Picks out the moments that timing evidence is made of: wakes, and new accounts' openings."""

from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np

from ringfence.collusion.columns import count_in, earlier, grown
from ringfence.collusion.docket import Docket, Lead, Rows
from ringfence.collusion.lockstep import Lockstep
from ringfence.collusion.relay import OPENING, Activity, Relay

ASLEEP = 90.0  # seconds of silence; so nothing that happens within seconds is timing evidence


class Timing(msgspec.Struct):
    activity: Activity = msgspec.field(default_factory=Activity)
    lockstep: Lockstep = msgspec.field(default_factory=Lockstep)
    relay: Relay = msgspec.field(default_factory=Relay)
    wakes: int = 0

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
        woke = gaps > ASLEEP
        wakes = self.wakes + woke.cumsum()
        self.wakes += int(np.count_nonzero(woke))
        wake, opened = partial(self.lockstep.wake, docket), partial(self.relay.opened, docket, seen)
        for place, *details in zip(
            at[woke].tolist(), accounts[woke].tolist(), ts[woke].tolist(), strict=True
        ):
            yield place, wake, tuple(details)
        for one in np.flatnonzero(ordinal == OPENING).tolist():
            yield int(at[one]), opened, (int(accounts[one]), float(ts[one]), int(wakes[one]))
