from types import SimpleNamespace

import numpy as np
import pytest

from ringfence_schemas.errors import InputError
from ringfence_streams import parts
from ringfence_streams.parts import Joiner, split


def received(message, offset):
    return SimpleNamespace(offset=offset, value=message.value, headers=message.headers)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "PART_BYTES", 10)


@pytest.mark.parametrize("seed", range(20))
def test_interleaved_values_come_back_whole(seed):
    rng = np.random.default_rng(seed)
    values = [rng.bytes(size) for size in (0, 10, 11, *rng.integers(100, size=5))]
    queues = [split("topic", value) for value in values]
    assert max(len(message.value) for queue in queues for message in queue) == 10
    joiner, found, offset = Joiner(), [], 0
    while queues := [queue for queue in queues if queue]:
        offset += 1
        found.append(joiner.add(received(queues[rng.integers(len(queues))].pop(0), offset)))
    assert sorted(value for value in found if value is not None) == sorted(values)
    assert not joiner.unfinished


def test_a_value_with_a_missing_part_is_refused():
    first, _, third = split("topic", bytes(25))
    joiner = Joiner()
    joiner.add(received(first, 0))
    with pytest.raises(InputError, match="missing"):
        joiner.add(received(third, 1))


def test_the_parts_of_a_sender_that_died_are_dropped_in_time():
    joiner = Joiner()
    joiner.add(received(split("topic", bytes(25))[0], 0))
    joiner.add(received(split("topic", b"whole")[0], parts.ABANDONED_AFTER))
    assert not joiner.unfinished
