import numpy as np
import pytest

from benchmarks.traffic import RINGS, simulate, world_of
from benchmarks.traffic.honest import add_honest, visits
from benchmarks.traffic.live import add_burst
from benchmarks.traffic.lookalikes import add_editors
from benchmarks.traffic.rings import add_framers, add_ring, flood, human, natural, uniform
from benchmarks.traffic.scoring import MODEL, link, linker_for, queries_of, score_linker
from benchmarks.traffic.world import DAY, HOUR, WEEK
from ringfence.collusion.linker import Linker
from ringfence.profile import Profile


@pytest.fixture(scope="module")
def linked(week, images):
    return link(week, images)


def linked_at(linker):
    return {actor: ts for one in linker.coalitions() for actor, ts in one.members.items()}


def test_every_ring_is_linked_early_and_no_honest_account(week, linked):
    score = score_linker(week, linked[0])
    assert score.wronged == 0
    for name in RINGS:
        assert score.rings[name].recall >= 0.85, name
        assert score.rings[name].delay <= (20 if name == "diluted" else 13), name


@pytest.mark.parametrize(
    ("ring", "family", "kind"),
    [
        ("flood", "flooding", "overlap"),
        ("derived", "augmentation", "overlap"),
        ("boundary", "boundary search", "overlap"),
        ("uniform", "synthetic inputs", "deviation"),
        ("lockstep", "lockstep", "timing"),
        ("relay", "relay", "timing"),
    ],
)
def test_a_coalition_names_its_family_and_evidence(week, linked, ring, family, kind):
    linker = linked[0]
    one = max(linker.coalitions(), key=lambda c: sum(week.owners[a] == ring for a in c.members))
    assert one.family == family
    assert kind in {evidence.kind for evidence in one.evidence}
    assert {end for edge in linker.edges(one.id) for end in edge[:2]} == one.members.keys()


def test_noised_images_and_pure_noise_are_separate_coalitions(week, linked):
    for one in linked[0].coalitions():
        assert not {"derived", "uniform"} <= {week.owners[account] for account in one.members}


@pytest.mark.parametrize("source", ["letter", "customers", "reviews"])
def test_tables_and_text_take_the_same_path(source):
    rings = {name: RINGS[name] for name in ("exact flood", "foreign", "lockstep")}
    log = simulate(source, 150, rings)
    score = score_linker(log, link(log)[0])
    assert score.wronged <= 1
    assert min(catch.recall for catch in score.rings.values()) >= 0.8


def test_batch_size_barely_matters(week, images, linked):
    whole, pieces = linked_at(linked[0]), linked_at(link(week, images, batch=37)[0])
    assert len(whole.keys() ^ pieces.keys()) <= 0.02 * len(whole)
    assert sum(pieces.get(actor) == ts for actor, ts in whole.items()) >= 0.85 * len(whole)


def test_a_restored_linker_continues_exactly(week, images):
    original = linker_for(images)
    original.observe(queries_of(week, images, slice(5_001)))
    stored = Profile.from_bytes(images.to_bytes())
    restored = Linker.restore(original.snapshot(), {MODEL: (stored.space, stored.baseline)})
    rest = queries_of(week, images, slice(5_001, None))
    changes = original.observe(rest)
    assert changes
    assert restored.observe(rest) == changes


def test_operators_overrule_the_evidence(week, images):
    linker = linker_for(images)
    linker.observe(queries_of(week, images, slice(5_000)))
    cleared, erased = [a for a in linked_at(linker) if week.owners[a] == "flood"][:2]
    assert linker.unlink([cleared], 0.0)[0].left == (cleared,)
    linker.forget(erased, 0.0)
    assert erased.encode() not in linker.snapshot()
    linker.link(["one", "other"], 0.0)
    linker.observe(queries_of(week, images, slice(5_000, None)))
    assert cleared not in linked_at(linker)
    assert {"one", "other"} <= linked_at(linker).keys()


def test_coalitions_outlive_a_refit(week, images):
    linker = linker_for(images)
    linker.observe(queries_of(week, images, slice(4_000)))
    before, refitted = linked_at(linker), Profile.fit(week.reference[:400])
    linker.add_model(MODEL, refitted.space, refitted.baseline)
    linker.observe(queries_of(week, refitted, slice(4_000, 8_000)))
    assert before.items() < linked_at(linker).items()


def test_accounts_that_are_gone_are_shed_and_a_coalition_goes_on_growing():
    world = world_of("ratings")
    add_burst(world, "honest", world.real(25_000), 25_000, start=-DAY, seconds=HOUR)
    for at, rows in enumerate(np.split(flood(world, 1_800), 60)):
        world.open("flood", world.rng.uniform(4 * DAY * (at >= 40), WEEK, 30), rows)
    log, half = world.log(), 25_600
    profile = Profile.fit(log.reference)
    linker = linker_for(profile)
    linker.observe(queries_of(log, profile, slice(half)))
    (before,), visitor = linker.coalitions(), log.account[0].encode()
    linker.shed(remaining=20_000)
    assert visitor in linker.snapshot()
    linker.shed(remaining=100)
    assert visitor not in linker.snapshot()
    linker.observe(queries_of(log, profile, slice(half, None)))
    assert before.members.items() < linker.coalition(before.id).members.items()
    assert score_linker(log, linker).rings["flood"].recall >= 0.9


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_a_victim_whose_queries_and_address_are_copied_stays_free(world, images, jitter):
    add_honest(world, 60)
    add_framers(world, 30, jitter)
    log = world.log()
    score = score_linker(log, link(log, images)[0])
    assert score.wronged == 0
    assert score.rings["framers"].recall >= 0.85


def test_a_shift_for_everyone_is_one_alert_and_no_link(world, images):
    add_honest(world, 400, season=3.5 * DAY)
    linker, changes = link(world.log(), images)
    assert [change.kind for change in changes].count("drift") == 1
    assert not linker.coalitions()


def test_a_long_tutorial_links_nobody(world, images):
    tutorial = world.real(12)
    for at in range(60):
        rows = world.real(30)
        rows[:12] = tutorial
        world.open("honest", at * HOUR + world.rng.uniform(0, 600, 30), rows)
    assert not link(world.log(), images)[0].coalitions()


def test_newcomers_who_change_a_tutorials_examples_a_little_stay_free(world, images):
    tutorial = world.real(4)
    for at in range(200):
        rows, tried = world.real(20), at % 4 + 1
        rows[:tried] = world.domain.jitter(tutorial[:tried], 0.01)
        world.open("honest", at * HOUR / 2 + world.rng.uniform(0, 600, 20), rows)
    assert not link(world.log(), images)[0].coalitions()


def test_people_who_edit_an_input_and_retry_are_not_searching_a_boundary(world, images):
    add_honest(world, 400)
    add_editors(world, 60)
    add_ring(world, "boundary", *RINGS["boundary"])
    log = world.log()
    score = score_linker(log, link(log, images)[0])
    assert score.wronged == 0
    assert score.rings["boundary"].recall == 1


@pytest.mark.parametrize("source", ["customers", "magic", "reviews"])
def test_people_who_edit_a_table_or_a_text_stay_free(source):
    world = world_of(source, seed=4)
    add_honest(world, 60 if source == "reviews" else 240)
    add_editors(world, 20 if source == "reviews" else 150)
    assert not link(world.log())[0].coalitions()


@pytest.mark.parametrize("source", ["customers", "reviews"])
def test_made_up_categories_and_word_salad_are_linked(source):
    log = simulate(source, 200, {"uniform": (40, 12, uniform, human)})
    score = score_linker(log, link(log)[0])
    assert score.wronged == 0
    assert score.rings["uniform"].recall >= 0.9


def test_a_shared_address_adds_evidence_but_is_never_enough(world, images):
    add_honest(world, 600, median=2)
    add_ring(world, "office", 20, 10, natural, human, ip="10.0.0.1")
    add_ring(world, "lazy", 20, 20, flood, human, ip="10.0.0.2")
    log = world.log()
    (coalition,) = link(log, images)[0].coalitions()
    assert {log.owners[account] for account in coalition.members} == {"lazy"}
    assert "gateway" in {evidence.kind for evidence in coalition.evidence}


def test_two_floods_with_a_bridge_account_stay_apart(world, images):
    add_honest(world, 60)
    shared = []
    for name in ("one", "other"):
        rows = flood(world, 620, seeds=10)
        add_ring(world, name, 30, 20, lambda *_, rows=rows: rows, human)
        shared += list(rows[600:])
    world.open("bridge", world.rng.uniform(0, WEEK, 40), world.rng.permutation(shared))
    log = world.log()
    groups = [
        {log.owners[a] for a in c.members} - {"bridge"} for c in link(log, images)[0].coalitions()
    ]
    assert sorted(groups, key=sorted) == [{"one"}, {"other"}]


def steps_from_its_own(world):
    rounds = [world.real(4)]
    while len(rounds) < 6:
        rounds.append(world.domain.step(rounds[-1], 0.08))
    return np.concatenate(rounds)


def fresh_with_a_step(world):
    return world.domain.step(world.real(20), 0.08)


def noise_after_a_warm_up(world):
    return np.concatenate([world.real(6), uniform(world, 20)])


@pytest.mark.parametrize(
    ("inputs", "recall", "delay"),
    [
        (steps_from_its_own, 0.9, 20),
        (fresh_with_a_step, 0.95, 10),
        (noise_after_a_warm_up, 0.95, 16),
    ],
)
def test_accounts_that_share_no_input_are_linked_by_how_they_stray(
    world, images, inputs, recall, delay
):
    add_honest(world, 500)
    for _ in range(40):
        rows = inputs(world)
        world.open("ring", visits(world, len(rows)), rows)
    log = world.log()
    score = score_linker(log, link(log, images)[0])
    assert score.wronged == 0
    assert score.rings["ring"].recall >= recall
    assert score.rings["ring"].delay <= delay
