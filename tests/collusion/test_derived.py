import numpy as np
import pytest

from benchmarks.traffic.rings import derived, exact_flood, flood
from benchmarks.traffic.scoring import KEY
from ringfence.collusion.derived import DerivedIndex
from ringfence.keys import Key
from ringfence.profile import Describer, Profile


def traits_of(profile, rows, key=KEY):
    return Describer(profile, key).describe(profile.space.prepare(rows)).traits


def flagged(profile, rows, batch=1, rows_an_account=1):
    index, traits = DerivedIndex(profile.baseline), traits_of(profile, rows)
    actors = [str(at // rows_an_account) for at in range(len(rows))]
    parts = (slice(at, at + batch) for at in range(0, len(rows), batch))
    return np.concatenate([index.check(traits[part], actors[part]) for part in parts])


@pytest.mark.parametrize("attack", [flood, exact_flood, derived])
@pytest.mark.parametrize("batch", [1, 700])
def test_a_ring_is_caught_at_one_query_an_account(world, images, attack, batch):
    assert flagged(images, attack(world, 2_048), batch)[1_024:].mean() > 0.8


def test_midpoints_count_as_derived_once_searches_have_shown_their_ends(world, images):
    seeds = world.real(60)
    rounds = [seeds]
    for _ in range(3):
        one, other = seeds[world.rng.integers(60, size=(2, 40))]
        for _ in range(6):
            rounds.append(middle := world.domain.blend(one, other, 0.5))
            side = world.rng.random((40, 1)) < 0.5
            one, other = np.where(side, middle, one), np.where(side, other, middle)
    midpoints = world.domain.blend(*seeds[world.rng.integers(60, size=(2, 200))], 0.5)
    found = flagged(images, np.concatenate([*rounds, midpoints, world.real(1_000)]), 40)
    assert found[-1_200:-1_000].mean() > 0.6
    assert found[-1_000:].mean() < 0.01
    assert flagged(images, np.concatenate([seeds, midpoints]), 40).mean() < 0.2


def test_large_requests_are_sampled_and_then_read_in_full(world, images):
    found = flagged(images, flood(world, 1_024, seeds=400), 256, rows_an_account=256)
    assert found[512:].mean() > 0.4


def test_a_derived_row_does_not_pass_by_being_sent_again(world, images):
    index, traits = DerivedIndex(images.baseline), traits_of(images, flood(world, 500))
    actors = [str(at) for at in range(500)]
    first = index.check(traits, actors)
    assert index.check(traits[-50:], actors[-50:])[first[-50:]].all()


def test_honest_rows_and_tutorials_pass(world, images):
    rows = world.real(6_000)
    rows[::4] = world.rng.choice(world.real(5), 1_500)
    assert flagged(images, rows, 500).mean() <= 0.001


def test_an_accounts_own_variations_pass(world, images):
    assert not flagged(images, flood(world, 500), 50, rows_an_account=500).any()


@pytest.mark.parametrize("levels", [1, 2, 4])
def test_dense_tables_collide_by_chance(levels):
    reference, rows = np.random.default_rng(0).integers(levels, size=(2, 2_000, 4))
    assert not flagged(Profile.fit(reference), rows, 500).any()


def test_traits_depend_on_the_key_and_not_on_the_batch(world, images):
    rows = world.real(20)
    traits, other = traits_of(images, rows), traits_of(images, rows, Key(b"another key, as long"))
    assert traits_of(images, rows[7:8])["digest"] == traits["digest"][7]
    assert not np.isin(traits["digest"], other["digest"]).any()
    assert (traits["marks"] != other["marks"])[traits["marks"] > 0].mean() > 0.9
