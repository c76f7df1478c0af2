import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.faithfulness.calibration import charged_share
from benchmarks.faithfulness.runs import answered, correlations, steal
from benchmarks.faithfulness.tasks import TASKS
from ringfence.monitor.monitor import Monitor, measure
from ringfence.monitor.space import Space

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def watching(space, rows, accounts="a", noise=0.01):
    monitor = Monitor(space)
    monitor.observe(answered(space, rows, accounts, noise))
    return monitor


@pytest.mark.parametrize("size", [300, 2_000])
@pytest.mark.parametrize(("plan", "least"), [(100, 0.8), (2_000, 0.9)])
def test_ordinary_queries_count_in_full(world, size, plan, least):
    assert least < charged_share(Space.fit(world.reference[:size]), world.fresh[:plan]) <= 1


@pytest.mark.parametrize("plan", [1, 1e6, 1e15])
def test_any_plan_can_be_measured(images, plan):
    found = watching(images.space, images.fresh[:500]).measure(["a"], plan)
    assert 400 < found.equivalent <= found.rows == 500


def test_narrow_callers_are_charged_less(images):
    def share(classes):
        rows = images.fresh[images.labels < classes]
        return charged_share(images.space, np.resize(rows, (2_000, 784)))

    assert share(2) < 0.45
    assert share(2) < share(5) < 0.8 < share(10)


def test_a_poller_is_charged_little(world):
    assert charged_share(world.space, world.fresh[np.arange(2_000) % 3]) < 0.1


def test_off_support_rows_count_at_least_one_each(images):
    blank = np.zeros((300, 784))
    rows = np.concatenate([blank, images.fresh[:1].repeat(700, 0)])
    assert 300 <= watching(images.space, rows, noise=5).measure(["a"], 1_000).equivalent < 350


def test_far_probes_teach_a_table_model(numbers):
    rng, rows = np.random.default_rng(0), numbers.fresh
    far = rows.mean(0) + 5 * rows.std(0) * rng.normal(size=(500, 57))
    assert watching(numbers.space, far).measure(["a"], 1_000).knowledge > 0.9


def test_knowledge_rises_with_queries_and_falls_with_noise(world):
    def knowledge(count, noise):
        return watching(world.space, world.fresh[:count], noise=noise).measure(None, 1e4).knowledge

    assert knowledge(1, 0.01) == pytest.approx(0, abs=1e-6)  # one answer shows no trend
    assert 0 < knowledge(30, 1) < knowledge(30, 0.01) < knowledge(999, 0.01) < 1
    assert knowledge(30, 1e12) == 0


def test_many_stories_on_one_topic_teach_less_than_a_few_on_all(texts):
    def knowledge(rows):
        return watching(texts.space, rows).measure(None, 1e4).knowledge

    one_topic = texts.fresh[texts.labels == np.bincount(texts.labels).argmax()]
    assert knowledge(one_topic[:1_000]) < knowledge(texts.fresh[:100])


def test_padding_a_theft_with_one_row_neither_hides_it_nor_refunds_it(world):
    monitor = watching(world.space, world.fresh[:2_000])
    before = monitor.measure(["a"], 1e4)
    padding = answered(world.space, world.fresh[:1].repeat(2_000, 0), "a")
    for _ in range(50):
        monitor.observe(padding)
    after = monitor.measure(["a"], 1e4)
    assert after.knowledge > 0.75 * before.knowledge
    assert after.equivalent >= before.equivalent


def test_noise_costs_a_thief_less_where_the_axes_miss_most_of_a_row(numbers, images, texts):
    def kept(world):
        clean, noisy = (
            watching(world.space, world.fresh[:2_000], noise=noise).sketch(None).last_column()[-1]
            for noise in (0, 0.15)
        )
        return noisy / clean

    assert 0.3 < kept(numbers) < 0.4 < kept(images) < 0.6 < kept(texts) < 0.85


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(1, 2_500), st.integers(1, 200), st.lists(st.floats(0, 1), max_size=4))
def test_splitting_over_accounts_batches_and_restarts_changes_nothing(images, count, ring, cuts):
    space, rows = images.space, images.fresh[:count]
    accounts = np.random.default_rng(0).integers(ring, size=count).astype(str)
    monitor = Monitor(space)
    for batch in np.split(np.arange(count), sorted(int(cut * count) for cut in cuts)):
        monitor = Monitor.restore(space, monitor.snapshot())
        monitor.observe(answered(space, rows[batch], accounts[batch]))
    expected = pytest.approx(tuple(watching(space, rows).measure(["a"], 1_000)), rel=1e-3)
    first, *others = (sketch for _, sketch in monitor.sketches())
    assert tuple(monitor.measure([*accounts, "stranger"], 1_000)) == expected
    assert tuple(monitor.measure(None, 1_000)) == expected
    assert tuple(measure(space, sum(others, first), 1_000)) == expected


def test_a_forgotten_account_leaves_no_trace(images):
    monitor = watching(images.space, images.fresh[:1_010], ["leaver"] * 1_000 + ["stayer"] * 10)
    before = monitor.measure(["stayer"], 100)
    monitor.forget("leaver")
    assert monitor.measure(["leaver"], 100) == (0, 0, 0)
    assert monitor.measure(["stayer"], 100) == before
    assert b"leaver" not in monitor.snapshot()


def test_memory_is_small_for_small_accounts_and_bounded_for_large(images):
    empty = len(Monitor(images.space).snapshot())
    many = watching(images.space, images.fresh, (np.arange(4_000) // 10).astype(str))
    assert len(many.snapshot()) - empty < 400 * 600
    assert len(watching(images.space, images.fresh).snapshot()) - empty < 35_000


@pytest.mark.parametrize(
    ("victim", "sizes"), [("cnn", (50, 400)), ("sentiment", (50, 800)), ("linear", (25, 100, 400))]
)
def test_knowledge_tracks_a_thiefs_fidelity(victim, sizes):
    task = TASKS[victim](np.random.default_rng(0))
    task.sizes, task.training = sizes, tuple(part[:2_000] for part in task.training)
    for found in correlations(task, list(steal(task, noises=(0.01,)))).values():
        assert found["knowledge"] > 0.75
        assert found["knowledge"] > found["Pearson Monitor"]
