from typing import NamedTuple

import numpy as np
import pytest

from benchmarks import datasets
from benchmarks.faithfulness.tasks import leads
from ringfence.monitor.space import Space


class World(NamedTuple):
    space: Space
    reference: np.ndarray
    fresh: np.ndarray
    labels: np.ndarray  # of the fresh rows


def _world(rows, labels, size=2_000):
    order = np.random.default_rng(0).permutation(len(rows))
    reference, rest = rows[order[:size]], order[size : size + 4_000]
    return World(Space.fit(reference), reference, rows[rest], labels[rest])


@pytest.fixture(scope="session")
def images():
    return _world(*datasets.fashion_mnist())


@pytest.fixture(scope="session")
def numbers():
    return _world(*datasets.spambase())


@pytest.fixture(scope="session")
def categories():
    return _world(*datasets.mushroom())


@pytest.fixture(scope="session")
def texts():
    stories, topics = datasets.reuters()
    return _world(leads(stories, 40), topics)


@pytest.fixture(params=["images", "numbers", "categories", "texts"])
def world(request):
    return request.getfixturevalue(request.param)
