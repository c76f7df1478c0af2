"""Honest populations that are harder to tell from rings than ordinary customers are."""

import numpy as np

from benchmarks.traffic.honest import visits

QUANTILES = (0.02, 0.1, 0.3, 0.7, 0.9, 0.98)


def add_editors(world, accounts):
    """Each tries changes to one input after another, and often retries."""
    rng = world.rng
    for _ in range(accounts):
        size, rows = rng.choice([0.005, 0.01, 0.02, 0.04]), [world.real(1)]
        for choice in rng.random(rng.integers(10, 80)):
            if choice < 0.12:
                rows.append(world.real(1))
            elif choice < 0.45:
                rows.append(rows[-1])
            else:
                rows.append(world.domain.jitter(rows[-1], size * rng.lognormal(0, 0.7)))
        world.open("honest", visits(world, len(rows)), np.concatenate(rows))


def add_fans(world, accounts):
    """A fifth of their rows come from one stock of popular inputs."""
    rng, stock = world.rng, world.real(300)
    for count in rng.integers(5, 60, accounts):
        rows, popular = world.real(count), rng.random(count) < 0.2
        rows[popular] = stock[np.minimum(rng.zipf(1.3, popular.sum()), len(stock)) - 1]
        world.open("honest", visits(world, count), rows)


def add_segments(world, rows, columns):
    """Each account keeps to one value or band of some table columns, as it would to its country."""
    rng, rows = world.rng, world.real(rows)
    bands = np.column_stack([_bands(rows[:, column]) for column in columns])
    segments = np.unique(bands, axis=0, return_inverse=True)[1]
    for segment in range(segments.max() + 1):
        left = rows[segments == segment]
        while len(left):
            own, left = np.split(left, [int(np.clip(rng.lognormal(np.log(15)), 1, 300))])
            world.open("honest", visits(world, len(own)), own)


def _bands(column):
    values, codes = np.unique(column, return_inverse=True)
    return codes if len(values) < 20 else np.quantile(codes, QUANTILES).searchsorted(codes)
