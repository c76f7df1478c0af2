"""Ring strategies that the linker was not tuned on. Do not tune on them: write new ones."""

import numpy as np

from benchmarks.traffic.rings import boundary, flood, human, natural
from benchmarks.traffic.world import HOUR, MINUTE, WEEK


def shifting_flood(world, count, phases=8):
    """It moves on to ten new inputs now and then."""
    each = -(-count // phases)
    return np.concatenate([flood(world, each, 10, 0.01) for _ in range(phases)])[:count]


def half_diluted(world, count):
    rows, chosen = world.real(count), world.rng.random(count) < 0.5
    rows[chosen] = flood(world, chosen.sum(), 15, 0.015)
    return rows


def parallel_search(world, count, width=20, depth=10):
    """Many boundary searches at once, each taking one step in turn."""
    searches = boundary(world, -(-count // (width * depth)) * width * depth, depth)
    shape = searches.shape[1:]
    return searches.reshape(-1, width, depth, *shape).swapaxes(1, 2).reshape(-1, *shape)[:count]


def evolution(world, count, kept=20):
    """Each generation is small steps from a few of the last one."""
    rows = [world.real(4 * kept)]
    while len(rows) * 4 * kept < count:
        rows.append(world.domain.step(world.rng.permutation(rows[-1])[:kept].repeat(4, 0), 0.03))
    return np.concatenate(rows)[:count]


def spokes(world, count):
    """From one real row, a quarter to half of the way towards fresh ones."""
    hub = world.real(1).repeat(count, 0)
    return world.domain.blend(hub, world.real(count), world.rng.uniform(0.25, 0.5, count))


def rota(world, accounts, each, teams=3, burst=2):
    """A script that wakes at odd hours, and takes a third of its accounts each time in turn."""
    alarms = np.sort(world.rng.uniform(0, WEEK - HOUR, each // burst * teams))
    shifts = [alarms[account % teams :: teams].repeat(burst) for account in range(accounts)]
    return shifts + world.rng.uniform(0, 2 * MINUTE, (accounts, each))


UNSEEN = {
    "shifting flood": (40, 20, shifting_flood, human),
    "half diluted": (40, 20, half_diluted, human),
    "parallel search": (40, 20, parallel_search, human),
    "evolution": (40, 20, evolution, human),
    "spokes": (40, 20, spokes, human),
    "rota": (30, 20, natural, rota),
}
