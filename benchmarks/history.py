"""How fast the history stores requests, answers `explain` and erases an account."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from infra.servers import clickhouse
from ringfence_schemas.events import Command, Request
from ringfence_schemas.records import Record
from ringfence_services.history.explanation import Explainer
from ringfence_services.history.settings import ClickHouseSettings
from ringfence_services.history.store import History
from ringfence_services.history.window import Window

BATCH = 50_000
ACCOUNTS = 100_000


def make_record(rng, start):
    callers = rng.integers(ACCOUNTS, size=BATCH).tolist()
    requests = [
        Request(
            ts=start + row / BATCH,
            id=rng.bytes(12).hex(),
            model="model",
            account=f"account-{caller}",
            rows=1,
            signals=(caller * 2_654_435_761, caller % 50, 0),
            noise=0.01 + used / 10,
            precision=(0.01 + used / 10) ** -2,
            budget="account",
            used=used,
            profile="0123456789abcdef",
            off_support=b"\0",
        )
        for row, (caller, used) in enumerate(zip(callers, rng.random(BATCH).tolist(), strict=True))
    ]
    return Record(revision=1, ts=start + 1, requests=requests)


def timed(call, *arguments):
    """Seconds of wall time and of this process's CPU time."""
    before = np.array([time.perf_counter(), time.process_time()])
    call(*arguments)
    return np.array([time.perf_counter(), time.process_time()]) - before


def measure(name, history, batches):
    rng, start = np.random.default_rng(0), time.time() - batches
    with closing(history):
        history.migrate()
        wall, cpu = sum(timed(history.write, [make_record(rng, start + i)]) for i in range(batches))
        ((account,),) = history.query("SELECT account FROM raw_requests LIMIT 1").rows
        explain, _ = timed(Explainer(history.query).explain, account, Window())
        command = Command(ts=time.time(), id="1", action="erase", accounts=(account,))
        erase, _ = timed(history.write, [Record(revision=2, ts=command.ts, commands=[command])])
    rows = batches * BATCH
    print(f"| {name} | {rows / wall:,.0f} | {rows / cpu:,.0f} | {explain:.2f} | {erase:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=20, help=f"of {BATCH:,} requests each")
    batches = parser.parse_args().batches
    print(f"{batches * BATCH:,} requests from {ACCOUNTS:,} accounts, {BATCH:,} to a write\n")
    print("| Engine | Requests/s | Requests a writer's CPU second | explain, s | erase, s |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        measure("chDB", History.embedded(Path(folder, "embedded")), batches)
        with clickhouse(Path(folder, "server")) as server:
            measure("server", History.server(ClickHouseSettings(clickhouse=server.url)), batches)


if __name__ == "__main__":
    main()
