"""Further ring strategies, which break the patterns of the basic ones."""

import numpy as np

from benchmarks.traffic.honest import visits
from benchmarks.traffic.rings import human, natural
from benchmarks.traffic.world import DAY, HOUR, MINUTE, WEEK


def _pairs(world, count, seeds):
    rows = world.real(seeds)
    return rows[world.rng.integers(seeds, size=(2, count))]


def mixup(world, count):
    return world.domain.blend(*_pairs(world, count, 30), world.rng.random(count))


def line_sweep(world, count, stops=20):
    """Even steps along segments between real rows."""
    lines = -(-count // stops)
    ends = (world.real(lines).repeat(stops, axis=0)[:count] for _ in range(2))
    return world.domain.blend(*ends, np.arange(count) % stops / (stops - 1))


def random_walk(world, count, walkers=15):
    rounds = [world.real(walkers)]
    while len(rounds) * walkers < count:
        rounds.append(world.domain.jitter(rounds[-1], 0.02))
    return np.concatenate(rounds)[:count]


def loud_flood(world, count):
    """Noise of a different, large size on every copy."""
    rows = _pairs(world, count, 25)[0]
    sizes = world.rng.choice([0.04, 0.07, 0.1], count)
    for size in np.unique(sizes):
        rows[sizes == size] = world.domain.jitter(rows[sizes == size], size)
    return rows


def veiled_noise(world, count):
    """Fresh real rows, each half blended with noise."""
    return world.domain.blend(world.real(count), world.domain.noise(count), 0.5)


def squads(world, accounts, each):
    """A script that wakes often, and uses a random half of its accounts each time."""
    alarms = world.rng.uniform(0, WEEK, each)
    picks = [world.rng.choice(alarms, each // 2, replace=False) for _ in range(accounts)]
    return np.repeat(picks, 2, axis=1) + world.rng.uniform(0, 3 * MINUTE, (accounts, each))


def waves(world, accounts, each):
    """A script that wakes at odd hours, and goes through its accounts in order."""
    alarms = np.sort(world.rng.uniform(0, WEEK - HOUR, each))
    return alarms + np.linspace(0, 4 * MINUTE, accounts)[:, None]


def ragged_relay(world, accounts, each):
    """One account after another, at random moments."""
    pauses = world.rng.exponential(8, accounts * each)
    return (world.rng.uniform(DAY, 4 * DAY) + pauses.cumsum()).reshape(accounts, each)


def latecomers(world, accounts, each):
    return [visits(world, each, world.rng.uniform(WEEK - 6 * HOUR, WEEK)) for _ in range(accounts)]


FURTHER = {
    "mixup": (40, 20, mixup, human),
    "line sweep": (40, 20, line_sweep, human),
    "random walk": (40, 20, random_walk, latecomers),
    "loud flood": (40, 20, loud_flood, human),
    "veiled noise": (40, 20, veiled_noise, human),
    "squads": (30, 20, natural, squads),
    "waves": (30, 20, natural, waves),
    "ragged relay": (30, 20, natural, ragged_relay),
}
