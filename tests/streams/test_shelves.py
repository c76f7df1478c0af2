"""Sketches dealt over partitions and checkpoints must add up to those of one Monitor."""

import numpy as np
import pytest

from ringfence.monitor.monitor import Monitor, measure
from ringfence_schemas.events import Survey
from ringfence_streams.agents.homework import Homework, Rows
from ringfence_streams.agents.shelves import INDEX, Shelves
from tests.support.cluster import ordinary, profile

SHELF, NEXT = ("m", 1, "p"), ("m", 2, "p")


class Disk(dict):
    def read(self, _partition, keys):
        return [self.get(key) for key in keys]

    def keys_from(self, _partition, prefix):
        return [key for key in self if key.startswith(prefix)]

    def store(self, blocks):
        for changes in blocks:
            for key, value in changes.items():
                self.pop(key, None) if value is None else self.update({key: value})


def rows(rng, count, shelf=SHELF):
    space = profile().space
    coords = space.project(space.encode(space.prepare(ordinary(rng, count))))
    accounts = [f"a{number}" for number in rng.zipf(1.5, count) % 20]
    return Rows(shelf, accounts, coords, np.full(count, 0.02, np.float32), rng.random(count) < 0.05)


@pytest.mark.parametrize("seed", range(5))
def test_checkpoints_restarts_and_erasures_change_no_measurement(seed, monkeypatch):
    monkeypatch.setattr("ringfence_streams.agents.shelves.BLOCK", 3)
    rng, space, disk = np.random.default_rng(seed), profile().space, Disk()
    shelves, whole = Shelves(disk, 0), Monitor(space)
    for _ in range(30):
        erased = [f"a{rng.integers(4)}"] if rng.random() < 0.2 else []
        homework = Homework(0, 0.0, [SHELF], erased, [rows(rng, int(rng.integers(1, 60)))])
        shelves.learn(Homework.from_bytes(homework.to_bytes()), {"p": space})
        for account in erased:
            whole.forget(account)
        whole.observe(homework.rows[0].as_queries())
        if rng.random() < 0.3:
            disk.store(shelves.drain())
            shelves = Shelves(disk, 0)
        for accounts in (None, ("a1", "a2", "a3", "nobody")):
            survey = Survey("m", 1, "group" if accounts else "", 0, accounts or (), 500, 0)
            found = measure(space, shelves.sketches(survey)["p"], 500)
            assert found == pytest.approx(whole.measure(accounts, 500), rel=0.01)


def test_a_period_that_has_closed_leaves_the_disk():
    rng, spaces, disk = np.random.default_rng(0), {"p": profile().space}, Disk()
    shelves = Shelves(disk, 0)
    shelves.learn(Homework(0, 0.0, [SHELF], rows=[rows(rng, 50)]), spaces)
    disk.store(shelves.drain())
    assert len(disk) > 3
    shelves.learn(Homework(0, 0.0, [NEXT], rows=[rows(rng, 50)]), spaces)
    disk.store(shelves.drain())
    assert list(disk) == [INDEX]
