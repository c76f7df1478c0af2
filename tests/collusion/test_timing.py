from functools import partial

import numpy as np
import pytest

from benchmarks.traffic import simulate, world_of
from benchmarks.traffic.further import FURTHER
from benchmarks.traffic.honest import add_honest
from benchmarks.traffic.rings import add_ring, natural, relay
from benchmarks.traffic.scoring import link, score_linker
from benchmarks.traffic.world import DAY, HOUR, MINUTE


def test_a_relay_at_a_ragged_pace_is_linked_before_its_accounts_finish():
    log = simulate("ratings", 1_000, {"relay": FURTHER["ragged relay"]})
    score = score_linker(log, link(log)[0])
    assert score.wronged == 0
    assert score.rings["relay"].recall >= 0.9
    assert score.rings["relay"].delay <= 10


def test_a_free_tier_that_everyone_uses_up_is_no_relay():
    world = world_of("ratings")
    add_honest(world, 200)
    for start in world.rng.uniform(0, 2 * DAY, 1_500):
        world.open("honest", start + world.rng.exponential(12, 20).cumsum(), world.real(20))
    assert not link(world.log())[0].coalitions()


def test_a_script_that_wakes_other_accounts_each_time_is_linked(world, images):
    add_honest(world, 300)
    add_ring(world, "squads", *FURTHER["squads"])
    log = world.log()
    score = score_linker(log, link(log, images)[0])
    assert score.wronged == 0
    assert score.rings["squads"].recall >= 0.95


@pytest.mark.parametrize("seed", [6, 7])
def test_a_script_that_takes_its_accounts_in_order_is_one_coalition(seed):
    log = simulate("ratings", 600, {"waves": FURTHER["waves"]}, seed)
    assert score_linker(log, link(log)[0]).rings["waves"].recall >= 0.95


def test_a_replayed_test_that_takes_accounts_in_turn_is_no_relay(world, images):
    add_ring(world, "honest", 30, 20, natural, relay)
    assert not link(world.log(), images)[0].coalitions()


@pytest.mark.parametrize(("pace", "rest"), [(0.05, 0), (1.5, MINUTE), (5, 5 * MINUTE)])
def test_a_relay_is_linked_though_it_hurries_or_rests_between_accounts(pace, rest):
    ring = 30, 20, natural, partial(relay, pace=pace, rest=rest)
    log = simulate("ratings", 600, {"relay": ring})
    score = score_linker(log, link(log)[0])
    assert score.wronged == 0
    assert score.rings["relay"].recall >= 0.85


@pytest.mark.parametrize("arrival", ["launch", "staggered cron"])
def test_batch_jobs_at_the_pace_of_one_client_library_are_no_relay(arrival):
    world = world_of("ratings", seed=2)
    add_honest(world, 300)
    ticks = np.arange(300) * 5 * MINUTE + world.rng.uniform(0, 20, 300)
    for start in DAY + (world.rng.uniform(0, 2 * HOUR, 300) if arrival == "launch" else ticks):
        world.open("honest", start + world.rng.uniform(0.1, 0.2, 20).cumsum(), world.real(20))
    assert not link(world.log())[0].coalitions()
