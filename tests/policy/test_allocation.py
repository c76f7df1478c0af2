import math

import pytest

from ringfence.policy.allocation import Allocation


def spend(allocation, capacity, batch):
    spent, rows = 0.0, 0
    while (share := allocation.mean_share(spent, capacity, batch)) < math.inf:
        spent, rows = spent + batch * allocation.precision_at(share), rows + batch
    return spent, rows


def test_noise_runs_from_the_least_to_the_most():
    allocation = Allocation(0.01, 0.2)
    assert allocation.precision_at(0) ** -0.5 == pytest.approx(0.01)
    assert allocation.precision_at(0.75) ** -0.5 == pytest.approx(0.01 / 0.5, rel=0.01)
    assert allocation.precision_at(1) ** -0.5 == pytest.approx(0.2)


@pytest.mark.parametrize("noise", [(0.01, 0.15), (0.08, 0.15), (0.1, 0.1)])
@pytest.mark.parametrize("batch", [1, 8, 250, 1_000])
def test_a_budget_gives_the_same_answers_however_they_are_batched(noise, batch):
    allocation = Allocation(*noise)
    capacity = allocation.capacity(1_000)
    spent, rows = spend(allocation, capacity, batch)
    assert rows == 1_000
    assert spent == pytest.approx(capacity)
