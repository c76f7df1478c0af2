"""Simulated API traffic over real inputs, with known rings."""

from functools import cache

from benchmarks.traffic.honest import add_honest
from benchmarks.traffic.rings import RINGS, add_ring
from benchmarks.traffic.sources import SOURCES
from benchmarks.traffic.world import Log, World


@cache
def _source(name):
    return SOURCES[name]()


def world_of(source, seed=0, reference=2_000):
    return World(*_source(source), seed, reference)


def simulate(source, honest=500, rings=RINGS, seed=0, reference=2_000, **habits) -> Log:
    """A week of `honest` customers and of `rings`, over one of `SOURCES`."""
    world = world_of(source, seed, reference)
    if honest:
        add_honest(world, honest, **habits)
    for name, ring in rings.items():
        add_ring(world, name, *ring)
    return world.log()
