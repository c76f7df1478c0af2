import numpy as np
import pytest

from ringfence.keys import Key
from ringfence.monitor.space import Space
from ringfence.privacy.mechanism import Mechanism, MechanismSettings
from ringfence.privacy.outputs import parse_output
from tests.support.digits import digits


@pytest.fixture(scope="session")
def space():
    return Space.fit(digits().reference)


@pytest.fixture(scope="session")
def build(space):
    def mechanism(*outputs, secret=b"sixteen bytes, at least", head=None, **settings):
        declared = dict(map(parse_output, outputs))
        return Mechanism(
            declared, space, Key(secret), MechanismSettings(**settings), "m", head=head
        )

    return mechanism


@pytest.fixture(scope="session")
def answer(space):
    """Releases `raw` as the outputs for `inputs`, which are ordinary digits unless given."""

    def release(mechanism, raw, inputs=None, noise=0.01, strangeness=0.5):
        rows = len(next(iter(raw.values())) if inputs is None else inputs)
        inputs = np.resize(digits().rows, (rows, 64)) if inputs is None else inputs
        coords = space.project(space.encode(space.prepare(inputs)))
        levels = np.full(rows, strangeness), np.full(rows, noise)
        return mechanism.release(mechanism.accept(raw, rows), coords, *levels)

    return release
