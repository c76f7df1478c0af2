"""Runs the linker over a simulated log, and scores a detector against the truth."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ringfence.collusion.linker import Linker
from ringfence.keys import Key
from ringfence.profile import Describer, Profile
from ringfence.queries import Queries

KEY = Key(b"a key for simulations")
MODEL = "model"


def queries_of(log, profile, part=slice(None)):
    seen = Describer(profile, KEY).describe(profile.space.prepare(log.inputs[part]))
    signals = np.array(
        list(map(KEY.signals, log.ip[part], log.user_agent[part], strict=True)), np.uint64
    )
    noise, strange = np.zeros(len(signals), "f4"), seen.strangeness > 1
    ts, accounts = log.ts[part], log.account[part]
    return Queries(MODEL, ts, accounts, signals, noise, seen.coords, seen.traits, strange)


def linker_for(profile):
    linker = Linker()
    linker.add_model(MODEL, profile.space, profile.baseline)
    return linker


def link(log, profile=None, batch=4_096):
    """The linker after the whole log, and every change that it made."""
    profile = profile or Profile.fit(log.reference)
    linker, changes = linker_for(profile), []
    for start in range(0, len(log), batch):
        changes += linker.observe(queries_of(log, profile, slice(start, start + batch)))
    return linker, changes


class Catch(NamedTuple):
    recall: float  # the share of the ring in its best group
    delay: float  # own queries that its median account had sent by then, or else all of them


class Score(NamedTuple):
    rings: dict[str, Catch]
    wronged: int
    honest: int


def score(log, groups):
    """`groups` each map an account to the time at which it was caught."""
    times, owned = defaultdict(list), defaultdict(set)
    for account, ts in zip(log.account.tolist(), log.ts.tolist(), strict=True):
        times[account].append(ts)
        owned[log.owners[account]].add(account)
    honest, rings = owned.pop("honest", set()), {}
    for name, ring in owned.items():
        best = max(groups, key=lambda group: len(ring & group.keys()), default={})
        sent = [np.searchsorted(times[a], best.get(a, np.inf), "right") for a in ring]
        rings[name] = Catch(len(ring & best.keys()) / len(ring), float(np.median(sent)))
    return Score(rings, len(honest & {a for group in groups for a in group}), len(honest))


def score_linker(log, linker):
    return score(log, [coalition.members for coalition in linker.coalitions()])
