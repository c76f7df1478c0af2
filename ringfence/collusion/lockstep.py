"""Evidence from accounts that wake together, again and again, at times no clock explains."""

import math
from itertools import combinations, pairwise

import msgspec

from ringfence.collusion.docket import WORTH_FILING, Docket
from ringfence_schemas.decisions import Evidence

TOGETHER = 300.0  # seconds; also the width of the index's slots
LEAST_MATCHES = 4
REMEMBERED = 12
BUCKET = 3
SQUAD = 8  # accused accounts whose wakes stand for their script's
HISTORY_SLOTS = 288
DAY = 86_400.0
# A scheduler's periods, and how late after a tick its jobs may start.
CLOCKS = ((60.0, 6.0), (300.0, 35.0), (900.0, 90.0), (3_600.0, 320.0))


class Lockstep(msgspec.Struct):
    wakes: dict[int, list[float]] = {}
    crowds: dict[int, int] = {}  # slot -> wakes
    returns: int = 0  # wakes that were not an account's first
    usual: float = 1.0  # wakes a slot
    index: dict[int, dict[tuple[int, int], list[int]]] = {}  # slot -> two earlier ones -> accounts
    caught: dict[int, None] = {}
    squad: list[int] = []  # the latest of them to wake

    def wake(self, docket: Docket, account: int, ts: float) -> None:
        slot = int(ts // TOGETHER)
        if slot not in self.crowds:
            self._open(slot)
        self.crowds[slot] += 1
        wakes = self.wakes.get(account)
        if wakes is None:
            self.wakes[account] = [ts]
            return
        if ts <= wakes[-1]:  # delivered out of order
            return
        self.returns += 1
        wakes.append(ts)
        del wakes[:-REMEMBERED]
        if account in self.caught:
            self.squad = [*self.squad[1 - SQUAD :], account]
        if len(wakes) < LEAST_MATCHES:
            return
        squad = self.squad
        if account in self.caught:  # a script that takes its accounts in order is caught in parts
            squad = [peer for peer in squad if not docket.allied(account, peer)]
        self._compare_with_squad(docket, account, squad, ts)
        index, peers = self.index.setdefault(slot, {}), set()
        # Three shared slots, so that chance meetings stay rare however busy the service is.
        third, second, last = (int(moment // TOGETHER) for moment in wakes[-4:-1])
        for before in (second, third):
            bucket = index.setdefault((last, before), [])
            peers.update(bucket)
            bucket.append(account)
            del bucket[:-BUCKET]
        peers.discard(account)
        # A coalition's member is compared only now and then, which is enough for merges.
        if peers and not (self.returns % 4 and docket.coalition_of(account)):
            self._compare(docket, account, sorted(peers), ts)

    def _open(self, slot: int) -> None:
        recent = range(slot - HISTORY_SLOTS, slot)
        self.usual = (
            max(sum(self.crowds.get(at, 0) for at in recent) / HISTORY_SLOTS, 1)
            if slot % 12 == 0
            else self.usual
        )
        self.crowds[slot] = 0
        self.index = {at: index for at, index in self.index.items() if abs(at - slot) < 3}
        if len(self.crowds) > 40 * HISTORY_SLOTS:
            self.crowds = dict(list(self.crowds.items())[-30 * HISTORY_SLOTS :])

    def _compare(self, docket: Docket, account: int, peers: list[int], ts: float) -> None:
        toll = math.log10(len(self.wakes))
        scored = [(*self._coincidence(account, self.wakes[peer]), peer) for peer in peers]
        scored = sorted((row for row in scored if row[0] > toll), reverse=True)[:3]
        # A second and third companion count for less: one outside event may have woken them all.
        strength = sum(
            (row[0] - toll) * part for row, part in zip(scored, (1, 0.5, 0.5), strict=False)
        )
        if scored:
            self._file(docket, account, [row[2] for row in scored], strength, scored[0][1], ts)

    def _compare_with_squad(
        self, docket: Docket, account: int, squad: list[int], ts: float
    ) -> None:
        """A script that uses other accounts each time shares few wakes with any one of them."""
        awake = [peer for peer in squad if ts - self.wakes[peer][-1] <= TOGETHER]
        if awake:
            moments = sorted({moment for peer in squad for moment in self.wakes[peer]})
            alarms = moments[:1] + [b for a, b in pairwise(moments) if b - a > TOGETHER]
            strength, matches = self._coincidence(account, alarms)
            self._file(docket, account, awake[-3:], strength - docket.crowding, matches, ts)

    def _file(
        self, docket: Docket, account: int, peers: list[int], worth: float, matches: int, ts: float
    ) -> None:
        if worth >= WORTH_FILING:
            summary = f"They woke together {matches} times, at moments that no schedule explains."
            evidence = Evidence("timing", summary, round(worth, 1))
            if docket.file(account, peers, evidence, ts, family="lockstep"):
                self.caught[account] = None

    def _coincidence(self, account: int, theirs: list[float]) -> tuple[float, int]:
        """Decades of evidence that the account wakes at these moments, and how often it does."""
        mine = self.wakes[account]
        matches, at = [], 0
        for moment in mine:
            while at < len(theirs) and theirs[at] < moment - TOGETHER:
                at += 1
            if at < len(theirs) and abs(lag := moment - theirs[at]) <= TOGETHER:
                matches.append((moment, lag))
                at += 1
        # An account that always wakes first may only be shadowed.
        if (
            len(matches) < LEAST_MATCHES
            or sum(lag >= 0 for _, lag in matches) < 2
            or _scheduled([moment for moment, _ in matches])
        ):
            return 0.0, 0
        start = matches[0][0] - TOGETHER
        rate = sum(moment >= start for moment in theirs) / (mine[-1] - start)
        evidence = -0.4 * (sum(moment >= start for moment in mine) - len(matches))
        before = -math.inf
        for moment, lag in matches:
            # Two people who once overlap keep overlapping for a while.
            local = max(rate * self._crowding(moment), 1 / (moment - before))
            evidence -= math.log10(min(4 * max(abs(lag), 15) * local, 1))
            before = moment
        return evidence, len(matches)

    def _crowding(self, moment: float) -> float:
        """How much busier than usual the minutes around were, as at a launch."""
        slot, crowds = int(moment // TOGETHER), self.crowds
        return max(max(crowds.get(slot - 2, 0), crowds.get(slot + 2, 0)) / self.usual / 2, 1)


def _periodic(moments: list[float]) -> bool:
    """Every gap is a multiple of the shortest."""
    gaps = [after - before for before, after in pairwise(moments)]
    period = max(min(gaps), 1.0)
    slack = min(0.15 * period, 60.0)
    return all(gap < 8 * period and abs(math.remainder(gap, period)) < slack for gap in gaps)


def on_ticks(moments: list[float]) -> bool:
    """Several ticks of one clock explain these moments, which are in order."""
    return any(
        moments[-1] - moments[0] > late and all(moment % period < late for moment in moments)
        for period, late in CLOCKS
    )


def _scheduled(moments: list[float]) -> bool:
    """On a clock's ticks, at a fixed period, or at the same few times of day."""
    if on_ticks(moments):
        return True
    daily = {
        b
        for a, b in combinations(moments, 2)
        if b - a > DAY / 2 and abs(math.remainder(b - a, DAY)) < 1_200
    }
    return 3 * len(daily) > len(moments) or _periodic(moments)
