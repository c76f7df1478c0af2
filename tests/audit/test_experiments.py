"""Small versions of the experiments."""

import pytest

from benchmarks.experiments import label_flipping, qpd
from benchmarks.experiments.victims import tabular


@pytest.mark.parametrize("defence", qpd.DEFENCES)
def test_no_defence_stops_qpd_from_real_rows_and_many_accounts(defence):
    victim = tabular("spambase", "logistic")
    assert qpd.honest_accuracy(victim, defence, repeats=1) > 0.8
    assert qpd.fidelity(victim, defence, "qpd-real", 100, queries=1_000, repeats=1) > 0.7


def test_ringfence_blunts_qpd_at_almost_no_honest_cost():
    victim = tabular("spambase", "logistic")
    bare, defended = (qpd.honest_accuracy(victim, name, 1) for name in ("none", "Ringfence"))
    assert defended > bare - 0.01
    bare, defended = (
        qpd.fidelity(victim, name, "qpd", 10, repeats=1) for name in ("none", "Ringfence")
    )
    assert bare > 0.98
    assert defended < bare - 0.05


def test_flipped_labels_slow_the_thief_and_a_plan_stops_it():
    bare, flipped, capped = (
        label_flipping.measure(name, queries=(25, 400), repeats=3)
        for name in ("none", "15% of labels flipped", "Ringfence, plan 50")
    )
    assert bare.fidelities[1] > bare.fidelities[0] + 0.1
    assert bare.fidelities[1] > max(flipped.fidelities[1], capped.fidelities[1]) + 0.03
    assert flipped.agreement == pytest.approx(0.85, abs=0.03)
    assert capped.agreement > 0.99
