import numpy as np
import pytest

from benchmarks.traffic import RINGS, simulate, world_of
from benchmarks.traffic.honest import add_honest
from benchmarks.traffic.live import add_burst
from benchmarks.traffic.lookalikes import add_segments
from benchmarks.traffic.rings import add_framers, add_ring
from benchmarks.traffic.scoring import link, score_linker
from ringfence.collusion.clumps import in_clumps


@pytest.mark.parametrize(
    ("source", "ring", "recall"),
    [
        ("letter", "flood", 0.9),
        ("magic", "flood", 0.8),
        ("ratings", "diluted", 0.6),
        ("customers", "diluted", 0.6),
    ],
)
def test_a_ring_that_no_single_row_gives_away_is_linked(source, ring, recall):
    log = simulate(source, 400, {ring: RINGS[ring]})
    score = score_linker(log, link(log)[0])
    assert score.wronged == 0
    assert score.rings[ring].recall >= recall


@pytest.mark.parametrize("source", ["ratings", "customers", "magic"])
def test_accounts_of_one_kind_are_neighbours_and_stay_free(source):
    world = world_of(source)
    add_segments(world, 12_000, [-2])
    assert not link(world.log())[0].coalitions()


@pytest.mark.parametrize("source", ["letter", "ratings", "customers"])
def test_a_victim_in_the_middle_of_a_rings_clumps_stays_free(source):
    world = world_of(source)
    add_honest(world, 200)
    add_framers(world, 40, 0.02)
    log = world.log()
    score = score_linker(log, link(log)[0])
    assert score.wronged == 0
    assert score.rings["framers"].recall > 0.5


def test_a_busy_service_has_a_sample_reviewed():
    world = world_of("ratings")
    add_burst(world, "honest", world.real(150_000), 1_000, seconds=4.5)
    add_ring(world, "flood", *RINGS["flood"])
    log = world.log()
    score = score_linker(log, link(log)[0])
    assert score.wronged == 0
    assert score.rings["flood"].recall >= 0.9


def test_clumps_are_told_from_smooth_rows():
    rng = np.random.default_rng(0)
    smooth = rng.normal(size=(600, 8))
    clumped = smooth[rng.integers(30, size=600)] + rng.normal(0, 0.1, smooth.shape)
    itself = np.eye(600, dtype=bool)
    assert in_clumps(clumped, clumped, itself).mean() > 0.95
    assert in_clumps(smooth, smooth, itself).mean() < 0.01
    assert not in_clumps(clumped[:5], clumped[:5], itself[:5, :5]).any()
    assert not len(in_clumps(clumped[:0], clumped, itself[:0]))
