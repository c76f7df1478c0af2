import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from ringfence_streams.agents.cursor import Cursor
from ringfence_streams.parts import HEADER


class Broker:
    def __init__(self, log):
        self.log, self.reads = log, 0

    async def read(self, _partition, start, end):
        self.reads += 1
        if found := [message for message in self.log if start <= message.offset < end]:
            yield found


def partition_log(rng, transactional):
    log, offset = [], 0
    for name in range(60):
        count = int(rng.integers(1, 4))
        for index in range(count):
            headers = [(HEADER, f"{name}/{index}/{count}".encode())]
            log.append(SimpleNamespace(offset=offset, headers=headers))
            offset += 1
        offset += transactional
    return log


def follow(broker, deliveries, transactional):
    async def run():
        cursor = Cursor(broker, None, 0, transactional)
        return [m for part in deliveries async for run in cursor.follow(part) for m in run]

    return asyncio.run(run())


@pytest.mark.parametrize("transactional", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_each_message_comes_once_and_in_order_whatever_is_dropped_or_repeated(seed, transactional):
    rng = np.random.default_rng(seed)
    log = partition_log(rng, transactional)
    starts = np.abs(np.cumsum(rng.integers(-4, 9, 60)))
    deliveries = [[m for m in log[start : start + 5] if rng.random() < 0.8] for start in starts]
    assert follow(Broker(log), [*deliveries, log[-1:]], transactional) == log


def test_commit_markers_are_not_taken_for_gaps():
    broker = Broker(partition_log(np.random.default_rng(0), True))
    assert follow(broker, [broker.log], True) == broker.log
    assert not broker.reads
