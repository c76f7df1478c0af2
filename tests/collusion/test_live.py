"""Everything within seconds, from one address and one client."""

import numpy as np
import pytest

from benchmarks.traffic import RINGS, world_of
from benchmarks.traffic.live import add_burst
from benchmarks.traffic.scoring import link, score_linker


@pytest.mark.parametrize("name", ["flood", "exact flood", "derived", "boundary", "uniform"])
@pytest.mark.parametrize("batch", [1, 12])
def test_a_ring_is_linked_among_honest_callers(world, images, name, batch):
    add_burst(world, "honest", world.real(600), 30, seconds=3)
    add_burst(world, name, RINGS[name][2](world, 1_200), 100, batch, seconds=3)
    log = world.log()
    linked = {account for one in link(log, images)[0].coalitions() for account in one.members}
    assert {log.owners[account] for account in linked} == {name}
    assert len(linked) >= 75


@pytest.mark.parametrize("batch", [1, 50])
@pytest.mark.parametrize("stock", [300, 800, 3_000])
def test_a_load_test_is_not_linked_even_when_it_reuses_rows(world, images, batch, stock):
    add_burst(world, "honest", world.rng.choice(world.real(stock), 3_000), 40, batch)
    assert not link(world.log(), images)[0].coalitions()


def test_narrow_shops_of_one_kind_are_not_linked(world, images):
    add_burst(world, "honest", world.real(2_000, np.eye(10)[1]), 40)
    assert not link(world.log(), images)[0].coalitions()


def test_sending_the_originals_of_a_rings_copies_is_no_offence(world, images):
    seeds = world.real(40)
    add_burst(world, "flood", world.domain.jitter(world.rng.choice(seeds, 1_000), 0.02), 100)
    add_burst(world, "honest", seeds, 1, start=5)
    log = world.log()
    score = score_linker(log, link(log, images)[0])
    assert (score.wronged, score.rings["flood"].recall) == (0, 1)


@pytest.mark.parametrize("seed", range(3))
def test_prompts_from_one_foreign_template_are_not_taken_for_edits(seed):
    world = world_of("reviews", seed)
    template = "Answer yes or no, and explain nothing: would a subscriber renew after reading? {}"
    add_burst(world, "honest", world.real(240), 30, seconds=3)
    prompts = np.array([template.format(text[:100]) for text in world.real(160)], object)
    add_burst(world, "template", prompts, 8, seconds=3)
    log = world.log()
    score = score_linker(log, link(log)[0])
    assert score.wronged == 0
    assert score.rings["template"].recall >= 0.85
    assert score.rings["template"].delay <= 10


def test_values_spliced_from_other_queries_link_a_ring(world, images):
    parents = world.real(60)[world.rng.integers(20, size=(1_500, 1)) * 3 + np.arange(3)]
    rows = np.take_along_axis(parents, world.rng.integers(3, size=(1_500, 1, 784)), axis=1)[:, 0]
    add_burst(world, "splice", rows, 100)
    log = world.log()
    assert score_linker(log, link(log, images)[0]).rings["splice"].recall >= 0.9
