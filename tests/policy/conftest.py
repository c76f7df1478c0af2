import numpy as np
import pytest

from ringfence.profile import Profile


@pytest.fixture(scope="session")
def profile():
    return Profile.fit(np.random.default_rng(0).normal(size=(400, 6)))
