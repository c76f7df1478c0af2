"""Evidence from new accounts that each start as the last one stops for good."""

import math

import msgspec
import numpy as np

from ringfence.collusion.docket import Docket
from ringfence.collusion.lockstep import on_ticks
from ringfence_schemas.decisions import Evidence

OPENING = 5  # gaps after which an account's pace is known
SLOWEST = 240.0  # seconds between queries
SHORTEST_STINT = 0.5  # seconds; a load test hands over faster
LONGEST_PAUSE = 1_800.0
STEADY = 0.35  # coefficient of variation
PROMPT, RIVALS_BEGIN = 5, 3  # paces after an account stops
RECENT, ARRIVALS = 48, 20
LEAST_CHAIN, CHAIN_PROOF = 5, 10.0
TOLL, LEAST_HANDOVER, TELLING = 1.0, 1.3, 1.8  # decades, of one handover
SAME_PACE, LIKE_PACE = 0.25, 0.85  # logarithms of a ratio
COMPARED = 2_000  # accounts
SURE = 2.3  # decades in one handover, after which its account need not be seen to finish


class Activity(msgspec.Struct):
    """By account, over all models."""

    first: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    last: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))
    requests: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0, np.int64))
    squares: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(0))  # of opening gaps

    def rarity(self, account: int, known: int) -> float:
        """In decades, of its number of requests. A free tier can make one number common."""
        counts = self.requests[max(account - COMPARED, 0) : account]
        same = int(np.count_nonzero(counts == self.requests[account])) - known
        share = max(same, 1) / (np.count_nonzero(counts > OPENING) + 1)
        return -math.log10(max(share, 1 / self.requests[account]))

    def began_alone(self, account: int, since: float, until: float) -> bool:
        """Accounts are numbered as they begin, so only the next ones can be rivals."""
        firsts = self.first[max(account - 1, 0) : account + 2]
        return int(np.count_nonzero((since <= firsts) & (firsts <= until))) == 1


class _Stint(msgspec.Struct, array_like=True):
    account: int
    pace: float
    steady: bool
    usual: float  # the share of chance arrivals with this steady pace, as from one client library
    handover: float = 0.0
    total: float = 0.0
    scripted: bool = False  # it continues a chain in a way that chance hardly does
    alone: bool = False  # no other account began around its handover
    quota: int = 0  # the requests of the account before it
    pace_before: float = 1.0  # and its pace over them all
    pause: float = 0.0  # since the last account of its pace stopped
    chain: list[int] = []  # earlier accounts in it that were sure, or used the same quota


class Relay(msgspec.Struct):
    stints: list[_Stint] = []
    arrivals: list[float] = []  # of stints that continued no chain
    paces: list[float] = []  # theirs, or 0 if unsteady
    quota: int = 0  # of the last chain that was proved
    latest: list[int] = []  # its last accounts

    def opened(
        self, docket: Docket, activity: Activity, account: int, ts: float, populated: bool
    ) -> None:
        """An account has made its opening requests.

        A replayed test also takes accounts in turn, so the service must be `populated` by others.
        """
        start = float(activity.first[account])
        pace = (ts - start) / OPENING
        if not 0 < pace <= SLOWEST:
            return
        steady = activity.squares[account] / OPENING < pace**2 * (1 + STEADY**2)
        same = sum(abs(math.log(pace / other)) < SAME_PACE for other in self.paces if other)
        # A chain's first two stints pass for chance arrivals.
        stint = _Stint(account, pace, bool(steady), max((same - 2) / ARRIVALS, 0.02))
        rate = self._rate(ts)
        for before in self.stints:
            if 0 <= start - activity.last[before.account] <= LONGEST_PAUSE:
                self._continue(stint, before, activity, ts, rate)
        self.stints = [*self.stints[-RECENT:], stint]
        if not (stint.scripted and (stint.steady or stint.total >= CHAIN_PROOF)):
            self.arrivals = [*self.arrivals[-ARRIVALS:], ts]
            self.paces = [*self.paces[-ARRIVALS:], pace * stint.steady]
        if len(stint.chain) >= LEAST_CHAIN - 1 and stint.total >= CHAIN_PROOF and populated:
            summary = "Each started at the same pace as the one before it stopped."
            evidence = Evidence("timing", summary, round(stint.total, 1))
            sure = stint.alone or (stint.handover >= SURE and stint.steady)
            chain = stint.chain + [account] * (sure and stint.scripted)
            # A handover may be missed, so a chain goes on from the last one of its quota.
            earlier = self.latest if stint.quota == self.quota else []
            for at, member in enumerate(chain):
                docket.file(member, (earlier + chain[:at])[-2:], evidence, ts, family="relay")
            self.quota, self.latest = stint.quota, chain[-2:]
            stint.chain = stint.chain[1 - LEAST_CHAIN :]

    def _rate(self, ts: float) -> float:
        """Stints a second that begin by chance, judged over a short span too for a morning rush."""
        counts = {min(count, len(self.arrivals)) for count in (6, ARRIVALS)} - {0}
        rates = (n / (abs(ts - self.arrivals[-n]) + 600 / n**2) for n in counts)
        return max(rates, default=1 / 600)

    def _continue(
        self, stint: _Stint, before: _Stint, activity: Activity, ts: float, rate: float
    ) -> None:
        """Make `stint` follow `before`, if that is its best chain so far."""
        start = float(activity.first[stint.account])
        end, requests = float(activity.last[before.account]), int(activity.requests[before.account])
        lasted = end - float(activity.first[before.account])
        pace = lasted / (requests - 1)
        mismatch = abs(math.log(stint.pace / pace)) if lasted >= SHORTEST_STINT else math.inf
        if mismatch > 2:
            return
        alike = stint.usual if stint.steady and before.steady and mismatch < SAME_PACE else 1.0
        late = pause = start - end
        if alike < 1 and not on_ticks([end - lasted, start]):
            stint.pause = pause
            late = min(pause, 2 * abs(pause - before.pause))  # a script may rest between accounts
        if late > max(8 * pace, lasted if late == pause else pause / 4):
            return
        handover = -math.log10(rate * max(late, pace) * alike)
        repeated = requests == before.quota and abs(math.log(pace / before.pace_before)) < LIKE_PACE
        rarity = activity.rarity(before.account, len(before.chain)) + 0.4 if repeated else 0.0
        same_quota = repeated and handover + rarity >= TELLING
        total = min(before.total, 1.5 * CHAIN_PROOF) + handover + rarity - TOLL
        if total > stint.total or not stint.quota:
            stint.handover, stint.total = handover, max(total, 0.0)
            stint.quota, stint.pace_before = requests, pace
            prompt = start - end < PROMPT * pace and ts - end > RIVALS_BEGIN * pace
            due = same_quota and prompt and mismatch < LIKE_PACE and handover >= LEAST_HANDOVER
            stint.alone = due and activity.began_alone(stint.account, end, ts)
            stint.scripted = alike < 1 or (same_quota and bool(before.chain))
            belongs = same_quota or (before.handover >= SURE and before.scripted)
            kept = before.chain[-RECENT:] if belongs or requests == before.quota else []
            stint.chain = kept + [before.account] * belongs
