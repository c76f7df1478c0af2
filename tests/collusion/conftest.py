import pytest

from benchmarks.traffic import RINGS, simulate, world_of
from ringfence.profile import Profile

REFERENCE = 2_000


@pytest.fixture(scope="session")
def images():
    """The profile that goes with `world`."""
    return Profile.fit(world_of("fashion", reference=REFERENCE).reference)


@pytest.fixture
def world():
    return world_of("fashion", reference=REFERENCE)


@pytest.fixture(scope="session")
def week():
    return simulate("fashion", 300, RINGS, reference=REFERENCE)
