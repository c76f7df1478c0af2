"""Honest customers, with every habit that looks like collusion."""

import numpy as np

from benchmarks.traffic.world import DAY, HOUR, MINUTE, WEEK

HABITS = {
    "person": 0.72,
    "launch": 0.08,
    "office": 0.06,
    "cron": 0.08,
    "poller": 0.04,
    "feed": 0.02,
}


def visits(world, count, first=None):
    """A person's queries, in a few visits that favour the afternoon."""
    rng = world.rng
    starts = 1 + rng.poisson(np.sqrt(count) / 2)
    starts = (
        rng.integers(7, size=starts) * DAY + (rng.vonmises(0, 1.2, starts) / np.pi + 1) * DAY / 2
    )
    if first is not None:
        starts = rng.uniform(first, WEEK, len(starts))
        starts[0] = first
    return rng.choice(starts, count) + rng.gamma(1, 3 * MINUTE, count)


def _times(world, habit, count):
    rng = world.rng
    if habit in ("cron", "poller"):
        period = min(rng.choice([5 * MINUTE, 15 * MINUTE, HOUR, 4 * HOUR, DAY]), WEEK // count)
        period = max(period // (5 * MINUTE), 1) * 5 * MINUTE
        ticks = rng.integers(max(WEEK // period - count, 1)) + np.arange(count)
        return ticks * period + rng.uniform(0, rng.choice([2, 30]), count)
    if habit == "office":
        arrivals = np.arange(7) * DAY + 9 * HOUR + rng.normal(0, 4 * MINUTE, 7)
        return rng.choice(arrivals, count) + rng.gamma(1, 20, count)
    if habit == "launch":
        return visits(world, count, 2.6 * DAY + rng.gamma(1, 40 * MINUTE))
    return visits(world, count)


def add_honest(world, accounts, median=12, season=None):
    """From the time `season` on, everybody's inputs are shifted."""
    rng, domain = world.rng, world.domain
    tutorial = world.real(4)
    offices = [world.address() for _ in range(1 + accounts // 80)]
    counts = np.clip(median * np.exp(rng.standard_normal(accounts)), 1, 500).astype(int)
    habits = rng.choice(list(HABITS), accounts, p=list(HABITS.values()))
    for count, habit in zip(counts, habits, strict=True):
        focus = rng.choice([0.08, 1, 20]) * len(world.mix)
        rows = world.real(count, rng.dirichlet(focus * world.mix))
        if habit == "poller":
            rows = rows[np.arange(count) % 3]
        if habit == "feed":  # a camera or a sensor: each frame is much like the last
            rows = domain.jitter(rows[np.arange(count) // 10], 0.005)
        if rng.random() < 0.15:
            rows = domain.device(rows)
        times = np.sort(_times(world, habit, count))
        if season is not None and times[-1] > season:
            rows[times > season] = domain.season(rows[times > season])
        if rng.random() < 0.25:
            tried = min(count, rng.choice([1, 1, 1, 2, 4]))
            rows[:tried] = tutorial[rng.permutation(4)[:tried]]
        shared = habit == "office" or rng.random() < 0.1
        world.open("honest", times, rows, offices[rng.integers(len(offices))] if shared else None)
