"""How the core's time and memory grow with events, accounts and the size of a ring.

Each case runs in a process of its own, on synthetic inputs of 32 numbers.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

from benchmarks.experiments.tables import print_table
from ringfence.engine import Engine
from ringfence.keys import Key
from ringfence.process import tune
from ringfence.profile import Profile
from ringfence_services.files.log import MOST_CHUNK_ROWS, LogChunk
from ringfence_services.scan.replay import PUBLIC_KEY, replay

START, WEEK = 1_800_000_000, 7 * 86_400
WIDTH, SEGMENTS, RING_QUERIES = 32, 12, 10


class Case(NamedTuple):
    name: str
    events: int
    accounts: int
    ring: int = 0
    attack: str = "flood"
    against: str = ""  # the case whose time this one's is compared with


CASES = [
    Case("base", 30_000, 3_000),
    Case("10 × events", 300_000, 3_000, against="base"),
    Case("10 × events and accounts", 300_000, 30_000, against="base"),
    Case("flooding ring", 10_000, 1_000, 1_000),
    Case("10 × flooding ring", 100_000, 10_000, 10_000, against="flooding ring"),
    Case("uniform ring", 10_000, 1_000, 1_000, "uniform"),
    Case("10 × uniform ring", 100_000, 10_000, 10_000, "uniform", "uniform ring"),
    Case("a million accounts", 1_000_000, 1_000_000),
]


def ordinary(random, count):
    fixed = np.random.default_rng(0)
    centres, mixing = fixed.normal(0, 4, (SEGMENTS, WIDTH)), fixed.normal(size=(WIDTH, WIDTH))
    rows = centres[random.integers(SEGMENTS, size=count)]
    return (rows + random.normal(size=(count, WIDTH)) @ mixing).astype("f4")


def traffic(case, spent):
    """Chunks of a week's log. The time that making them takes is added to `spent`."""
    random = np.random.default_rng(1)
    honest = np.arange(case.events) % case.accounts
    senders = random.permutation(np.r_[honest, -1 - np.arange(case.ring).repeat(RING_QUERIES)])
    ts = START + np.sort(random.uniform(0, WEEK, len(senders)))
    seeds = ordinary(random, 40)
    for start in range(0, len(ts), MOST_CHUNK_ROWS):
        began = time.process_time()
        part = slice(start, start + MOST_CHUNK_ROWS)
        rows, attack = ordinary(random, len(ts[part])), senders[part] < 0
        shape = attack.sum(), WIDTH
        if case.attack == "flood":
            rows[attack] = random.choice(seeds, shape[0]) + random.normal(0, 0.1, shape)
        else:
            rows[attack] = random.uniform(-30, 30, shape)
        names = np.array([f"account{n}" for n in senders[part].tolist()], object)
        nothing = np.full(len(rows), "", object)
        spent[0] += time.process_time() - began
        yield LogChunk(ts[part], names, rows, names, nothing + "curl", nothing)


def timed(call, *arguments):
    began = time.process_time()
    return call(*arguments), time.process_time() - began


def measure(case):
    profile, spent = Profile.fit(ordinary(np.random.default_rng(2), 5_000)), [0.0]
    tune()
    engine, fed = timed(replay, traffic(case, spent), profile, Key(PUBLIC_KEY), 10_000)
    report, reported = timed(engine.report)
    linked = [m.account for coalition in report.coalitions for m in coalition.members]
    caught = sum("-" in account for account in linked)
    snapshot, saved = timed(engine.snapshot)
    del engine
    _, restored = timed(Engine.restore, snapshot)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    figures = (
        f"{peak:,.0f}",
        f"{len(snapshot) / 1e6:,.0f}",
        f"{saved:.1f}",
        f"{restored:.1f}",
        f"{caught:,} of {case.ring:,}" if case.ring else "",
        len(linked) - caught,
    )
    return fed - spent[0] + reported, report.events, report.accounts, figures


def results(cases):
    times = {}
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for case, (seconds, events, accounts, rest) in zip(
            cases, pool.map(measure, cases), strict=True
        ):
            times[case.name] = seconds
            ratio = f"{seconds / times[case.against]:.1f} ×" if case.against in times else ""
            yield case.name, f"{events:,}", f"{accounts:,}", f"{seconds:.2f}", ratio, *rest


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    only = parser.parse_args().only
    headings = ["Case", "Events", "Accounts", "CPU s", "Growth", "Peak MB", "Snapshot MB"]
    headings += ["Save s", "Restore s", "Ring linked", "Honest linked"]
    print_table("Growth", headings, results([case for case in CASES if only in case.name]))


if __name__ == "__main__":
    main()
