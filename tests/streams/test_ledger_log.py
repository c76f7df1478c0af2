import asyncio
from collections import Counter
from types import SimpleNamespace

import pytest

from ringfence_schemas.errors import InputError
from ringfence_streams.agents.ledger_log import State, entry, recover
from ringfence_streams.topics import Topics

TOPICS = Topics("test")


class Log:
    """A reader of a ledger topic that begins at `oldest`."""

    def __init__(self, messages, oldest):
        numbered = enumerate(messages)
        self.messages = [SimpleNamespace(offset=at, **one._asdict()) for at, one in numbered]
        self.oldest = oldest

    async def end(self, partition):
        return 1_000

    async def read(self, partition, start, end):
        yield self.messages[self.oldest :]


@pytest.fixture
def snapshots(monkeypatch):
    older, newer = State(TOPICS, None), State(TOPICS, None)
    size = len(older.snapshot().coordinator)
    monkeypatch.setattr("ringfence_streams.parts.PART_BYTES", size // 4)
    newer.position = 7
    return entry(TOPICS, older.snapshot()), entry(TOPICS, newer.snapshot())


def recovered(messages, oldest):
    return asyncio.run(recover(Log(messages, oldest), TOPICS, Counter()))


def test_the_log_may_begin_inside_an_older_snapshot(snapshots):
    older, newer = snapshots
    assert len(older) > 2
    for oldest in range(len(older) + 1):
        assert recovered(older + newer, oldest).position == 7


def test_a_last_snapshot_that_lost_its_start_is_not_taken_for_an_empty_ledger(snapshots):
    with pytest.raises(InputError, match="has lost a part"):
        recovered(snapshots[1], 1)
