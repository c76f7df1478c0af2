"""What rings ask, and how they spread it over accounts and time."""

import numpy as np

from benchmarks.traffic.honest import visits
from benchmarks.traffic.world import DAY, WEEK


def natural(world, count):
    return world.real(count)


def flood(world, count, seeds=40, size=0.02):
    rows = world.real(seeds)[world.rng.integers(seeds, size=count)]
    return world.domain.jitter(rows, size) if size else rows


def exact_flood(world, count):
    return flood(world, count, size=0)


def diluted(world, count):
    rows, chosen = world.real(count), world.rng.random(count) < 0.25
    rows[chosen] = flood(world, chosen.sum())
    return rows


def uniform(world, count):
    return world.domain.noise(count)


def foreign(world, count):
    return world.domain.foreign(world.real(count))


def derived(world, count):
    """Each round adds a signed step from every row so far."""
    rows = world.real(50)
    while len(rows) < count:
        rows = np.concatenate([rows, world.domain.step(rows, 0.08)])
    return rows[:count]


def boundary(world, count, depth=10):
    """Halves the segment between two real rows, again and again."""
    searches = -(-count // depth)
    one, other, rounds = world.real(searches), world.real(searches), []
    for _ in range(depth):
        rounds.append(middle := world.domain.blend(one, other, 0.5))
        side = world.rng.random(searches) < 0.5
        one[side], other[~side] = middle[side], middle[~side]
    return np.stack(rounds, axis=1).reshape(-1, *one.shape[1:])[:count]


def human(world, accounts, each):
    return [visits(world, each) for _ in range(accounts)]


def lockstep(world, accounts, each):
    alarms = world.rng.uniform(0, WEEK, max(8, each // 2))
    return world.rng.choice(alarms, (accounts, each)) + world.rng.uniform(0, 50, (accounts, each))


def relay(world, accounts, each, pace=5, rest=0):
    """One account after another, at a steady pace."""
    pauses = world.rng.uniform(0.8 * pace, 1.2 * pace, accounts * each)
    pauses[::each] += rest
    return (world.rng.uniform(DAY, 5 * DAY) + pauses.cumsum()).reshape(accounts, each)


# name -> (accounts, queries each, inputs, schedule)
RINGS = {
    "flood": (60, 20, flood, human),
    "exact flood": (40, 20, exact_flood, human),
    "diluted": (40, 40, diluted, human),
    "derived": (50, 25, derived, human),
    "boundary": (40, 30, boundary, human),
    "uniform": (100, 5, uniform, human),
    "foreign": (40, 25, foreign, human),
    "lockstep": (30, 30, natural, lockstep),
    "relay": (30, 20, natural, relay),
}


def add_ring(world, name, accounts, each, inputs, schedule, ip=None, client=None):
    """The ring's queries go out in order, from whichever account is due next."""
    times = np.asarray(schedule(world, accounts, each))
    rows = inputs(world, accounts * each)
    sender = times.ravel().argsort(kind="stable") // each
    turns = sender.argsort(kind="stable").reshape(accounts, each)
    for own, turn in zip(times, turns, strict=True):
        world.open(name, own, rows[turn], ip, client)


def add_framers(world, accounts, size):
    """A ring that repeats one honest customer's queries soon after, from its address."""
    times = np.sort(world.rng.uniform(0, WEEK, 300))
    rows, ip = world.real(100)[world.rng.integers(100, size=300)], world.address()
    victim = world.open("honest", times, rows, ip, "curl")
    for _ in range(accounts):
        picks = np.sort(world.rng.choice(300, 25, replace=False))
        copies = world.domain.jitter(rows[picks], size) if size else rows[picks]
        world.open(
            "framers", times[picks] + np.sort(world.rng.uniform(1, 40, 25)), copies, ip, "curl"
        )
    return victim
