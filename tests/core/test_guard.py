import runpy
from pathlib import Path

import numpy as np
import pytest

from ringfence import Caller, Guard, InputError, Policy, Profile, Refusal
from ringfence.engine import Engine
from tests.support.digits import digits


@pytest.fixture(scope="module")
def profile():
    return Profile.fit(digits().reference)


def served(guard, queries):
    count = 0
    for account, row in queries:
        try:
            count += len(guard.predict(account, [row]))
        except Refusal as refusal:
            assert refusal.status == 429
    return count


def test_the_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "guard.py"))
    assert "linked" in capsys.readouterr().out


def test_a_narrow_caller_gets_more_rows_than_a_harvester(profile):
    task = digits()
    guard = Guard(task.model.predict_proba, profile, policy=Policy(plan=60))
    assert 60 <= served(guard, (("broad", row) for row in task.rows[:200])) <= 90
    narrow = task.rows[200:][task.labels[200:] < 2]
    assert served(guard, (("narrow", row) for row in narrow)) == len(narrow) > 100


def test_a_strange_row_gets_more_noise_than_the_ordinary_one_beside_it(profile):
    guard = Guard(lambda rows: np.full(len(rows), 0.5), profile, output="value:0..1")
    rows = [digits().reference[0], np.random.default_rng(0).uniform(0, 16, 64)]
    ordinary, strange = np.std([guard.predict("a", rows) for _ in range(200)], axis=0)
    assert ordinary < 0.02 < 0.04 < strange


def test_a_failing_model_and_bad_inputs_cost_nothing(profile):
    def predict(rows):
        if len(rows) > 1:
            raise RuntimeError("out of memory")
        return digits().model.predict_proba(rows)

    guard, rows = Guard(predict, profile, policy=Policy(plan=5)), digits().rows
    with pytest.raises(RuntimeError):
        guard.predict("a", rows[:5])
    with pytest.raises(InputError, match="64"):
        guard.predict("a", [[1.0, 2.0]])
    with pytest.raises(InputError, match="same length"):
        guard.predict("a", [rows[0], rows[1, :9]])
    assert served(guard, (("a", row) for row in rows[:5])) == 5


def test_an_engine_restored_from_its_snapshot_goes_on_exactly_as_before(profile):
    rng, task = np.random.default_rng(0), digits()
    flood = task.rows[rng.integers(8, size=600)] + rng.normal(0, 0.3, (600, 64))
    reports = []
    for restart in (False, True):
        guard = Guard(task.model.predict_proba, profile, secret=b"s" * 16, clock=lambda: 5.0)
        for turn, row in enumerate(flood):
            guard.predict(Caller(f"ring-{turn % 40}"), [row], ts=10.0 + turn / 8)
            if restart and turn % 150 == 75:
                guard.engine = Engine.restore(guard.engine.snapshot())
        (coalition,) = guard.report().coalitions
        reports.append((coalition.members, coalition.evidence, round(coalition.knowledge, 4)))
    assert reports[0] == reports[1]
    assert len(reports[0][0]) >= 38
