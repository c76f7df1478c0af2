"""Small versions of the experiments on skill theft and on free-riders."""

import pytest

from benchmarks.experiments import free_riders, skill_theft


@pytest.mark.parametrize(("riders", "swap"), [(1, False), (5, True)])
def test_free_riders_are_excluded_and_honest_clients_are_not(riders, swap):
    result = free_riders.train(riders, swap, defend=True, steps=300)
    assert result[:3] == (riders * 300 // free_riders.CHECK_EVERY, 0, 0)


def test_a_ring_after_one_skill_gets_one_plan_and_what_it_takes_to_link_it(tmp_path):
    experiment = skill_theft.Experiment(tmp_path, 160, accounts=8, plan=20, test_rows=40, seeds=1)
    defended = experiment.run("Ringfence")
    assert defended.answered <= 20 + 8 * 10
    assert defended.honest_served >= 0.98
