import asyncio
import random

import pytest

from ringfence_schemas.events import BOOT_SHIFT, LeaseReturn
from ringfence_services.sidecar import journal as module
from ringfence_services.sidecar.frames import FrameLog, read_frames
from ringfence_services.sidecar.journal import Journal


def events(*seqs):
    return [LeaseReturn(seq=seq, ts=1.0, id="x" * 50, unspent=0) for seq in seqs]


def test_a_log_cut_at_any_byte_keeps_its_whole_frames(tmp_path):
    path, payloads = tmp_path / "log", [b"one", b"second", b"3"]
    log = FrameLog(path)
    ends = [(log.append(payload), log.size)[1] for payload in payloads]
    whole = path.read_bytes()
    for cut in range(len(whole) + 1):
        path.write_bytes(whole[:cut] + b"\0" * (cut % 3 * 10))
        assert [p for p, _ in read_frames(path)] == payloads[: sum(end <= cut for end in ends)]


@pytest.mark.parametrize("seed", range(8))
def test_a_reader_gets_every_event_once_through_rolls_restarts_and_deletion(
    tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(module, "SEGMENT_BYTES", 600)
    monkeypatch.setattr(module, "RECENT_BYTES", 900)
    rng = random.Random(seed)

    async def scenario():
        journal, seq, written, read = Journal(tmp_path, "o", 0, 10**9), 1 << BOOT_SHIFT, [], [0]

        async def read_some():
            batch = await journal.read(read[-1], rng.choice([1, 500, 10**6]))
            read.extend(event.seq for event in batch.events)
            journal.release(read[-1])

        for _ in range(120):
            roll = rng.random()
            if roll < 0.55:
                fresh = range(seq + 1, (seq := seq + rng.randint(1, 4)) + 1)
                journal.append(events(*fresh))
                written += fresh
            elif roll < 0.75 and read[1:] != written:
                await read_some()
            elif roll < 0.95:
                await journal.sync(roll=rng.random() < 0.2)
                await journal.dispose(journal.disposable(read[-1]))
            else:
                journal = Journal(tmp_path, "o", read[-1], 10**9)
                seq = (seq >> BOOT_SHIFT) + 1 << BOOT_SHIFT
        while len(read) <= len(written):
            await read_some()
        assert read[1:] == written
        await journal.sync(roll=True)
        await journal.dispose(journal.disposable(read[-1]))
        assert (journal.size, list(tmp_path.iterdir())) == (0, [])

    asyncio.run(asyncio.wait_for(scenario(), 60))


def test_a_full_spool_refuses_events_and_keeps_the_ones_it_has(tmp_path):
    journal = Journal(tmp_path, "o", 0, max_bytes=10)
    journal.append(events(1))
    with pytest.raises(OSError, match="spool is full"):
        journal.append(events(2))
    assert [event.seq for event in journal.events_after(0)] == [1]
