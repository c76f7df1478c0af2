import math

import dp_accounting
import numpy as np
import pytest

from ringfence.privacy.accountant import compose, epsilon_for, mu_for, precision_cap
from ringfence.privacy.empirical import lower_bound


@pytest.mark.parametrize("epsilon", [0.01, 1, 8, 100])
@pytest.mark.parametrize("delta", [1e-15, 1e-5, 0.1])
def test_one_gaussian_agrees_with_dp_accounting(epsilon, delta):
    mu = mu_for(epsilon, delta)
    assert 1 / mu == pytest.approx(dp_accounting.get_sigma_gaussian(epsilon, delta), rel=1e-7)
    assert epsilon_for(mu, delta) == pytest.approx(epsilon, rel=1e-7)


def test_a_spent_cap_agrees_with_dp_accountings_composition():
    sensitivity = math.sqrt(2) / 200
    shares = np.array([0.1, 0.2, 0.3, 0.4]) / 50
    noises = (shares * precision_cap(sensitivity, 2, 1e-5)) ** -0.5
    accountant = dp_accounting.pld.PLDAccountant()
    for noise in noises:
        accountant.compose(dp_accounting.GaussianDpEvent(noise / sensitivity), 50)
    assert accountant.get_epsilon(1e-5) == pytest.approx(2, rel=1e-3)
    assert 1.9999 < epsilon_for(compose(np.repeat(sensitivity / noises, 50)), 1e-5) < 2


def test_extremes():
    assert epsilon_for(0, 1e-5) == 0
    assert epsilon_for(1e4, 1e-5) == math.inf


@pytest.mark.parametrize("mu", [0, 1, 3])
def test_the_empirical_bound_is_close_and_from_below(mu):
    rng = np.random.default_rng(mu)
    bounds = [lower_bound(*rng.normal([[mu], [0]], size=(2, 5000))) for _ in range(20)]
    assert sum(bound.mu > mu for bound in bounds) <= 1
    assert all(bound.epsilon <= bound.gaussian_epsilon for bound in bounds)
    assert np.median([bound.mu for bound in bounds]) > mu - 0.2


def test_the_empirical_bound_takes_ties_and_few_trials():
    rng = np.random.default_rng(0)
    truthful = math.e / (1 + math.e)  # randomised response at ε = 1
    members, others = 1.0 * (rng.random((2, 20_000)) < [[truthful], [1 - truthful]])
    assert 0.9 < lower_bound(members, others).epsilon < 1
    assert lower_bound(np.ones(3), np.zeros(3)).epsilon == 0
