import asyncio

import pytest

from ringfence_services.sidecar.ticks import TickBatcher, Ticks


def test_items_that_come_a_turn_apart_share_a_batch_and_a_steady_stream_starves_nobody():
    async def scenario():
        ticks, busy_batches, quiet_batches = Ticks(), [], []
        busy, quiet = (TickBatcher(ticks, done.append) for done in (busy_batches, quiet_batches))
        for item in range(40):
            last = busy.submit(item)
            if item == 1:
                quiet.submit("lone")
            await asyncio.sleep(0)
        assert quiet_batches == [["lone"]]
        await last
        assert [item for batch in busy_batches for item in batch] == list(range(40))
        assert min(map(len, busy_batches[:-1])) > 1

    asyncio.run(scenario())


def test_a_batch_that_fails_fails_its_own_callers_alone():
    async def scenario():
        ticks, done = Ticks(), []
        failing = TickBatcher(ticks, lambda items: 1 / 0).submit("a")
        await TickBatcher(ticks, done.extend).submit("b")
        with pytest.raises(ZeroDivisionError):
            await failing
        assert done == ["b"]

    asyncio.run(scenario())
