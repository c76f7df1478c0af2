"""`scan` beside reading and projecting the same file once, and beside other detectors.

Times are CPU seconds of one thread, with fitting left out for everyone. The peers get their
rows in memory, so only `scan` and the floor pay for reading the file.
"""

import json
import tempfile
import time
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.experiments.tables import print_table
from benchmarks.peers import PEERS
from benchmarks.traffic import simulate
from ringfence.keys import Key
from ringfence.process import tune
from ringfence.profile import Profile
from ringfence_services.files.log import Log
from ringfence_services.scan.replay import PUBLIC_KEY, scan_log

LOGS = {"fashion": 2_000, "ratings": 5_000}  # honest accounts
PEER_ROWS = 20_000  # from the start of the log, where those that keep rows are at their fastest
FORMAT_ROWS = 10_000


def seconds(call, *arguments, **options):
    began = time.process_time()
    call(*arguments, **options)
    return time.process_time() - began


def as_table(log):
    inputs = pa.FixedSizeListArray.from_arrays(log.inputs.ravel(), log.inputs.shape[1])
    columns = {name: getattr(log, name) for name in ("ts", "account", "ip", "user_agent")}
    return pa.table(columns | {"input": inputs})


def read_and_project(path, space):
    for batch in pq.ParquetFile(path).iter_batches(2048, use_threads=False):
        inputs = batch["input"].flatten().to_numpy().reshape(len(batch), -1)
        space.project(space.encode(space.prepare(inputs)))


def compare(log, table, path):
    pq.write_table(table, path)
    profile = Profile.fit(log.reference)
    with redirect_stderr(StringIO()):
        ours = len(log) / seconds(scan_log, path, profile, key=Key(PUBLIC_KEY), plan=10_000)
    floor = len(log) / seconds(read_and_project, path, profile.space)
    yield "scan", f"{ours:,.0f}", ""
    yield "read and project", f"{floor:,.0f}", f"scan costs {floor / ours:.1f} × as much"
    for name, peer in PEERS.items():
        fitted = peer(log.reference, log.reference_classes)
        rows = min(len(log), PEER_ROWS)
        rate = rows / seconds(fitted.scan, log.account[:rows], log.inputs[:rows])
        yield name, f"{rate:,.0f}", f"scan is {ours / rate:.2g} × as fast"


def read_formats(table, folder):
    records = table.to_pylist()
    cells = pa.array([json.dumps(record["input"]) for record in records])
    pq.write_table(table, folder / "Parquet")
    pq.write_table(table.take(list(range(len(table)))[::-1]), folder / "Parquet, out of order")
    pyarrow.csv.write_csv(table.drop_columns("input").append_column("input", cells), folder / "CSV")
    (folder / "JSON Lines").write_text("\n".join(map(json.dumps, records)))
    for name in ("Parquet", "Parquet, out of order", "CSV", "JSON Lines"):
        taken = seconds(lambda path: list(Log(path)), folder / name)
        yield f"read only: {name}", f"{len(table) / taken:,.0f}", ""


def main():
    tune()  # as the command does, and here for every path alike
    with tempfile.TemporaryDirectory() as folder:
        for source, honest in LOGS.items():
            log = simulate(source, honest=honest, seed=0, reference=5_000)
            table = as_table(log)
            rows = [
                *compare(log, table, Path(folder, "log")),
                *read_formats(table[:FORMAT_ROWS], Path(folder)),
            ]
            title = f"{source}: {len(log):,} queries of {log.inputs.shape[1]} numbers"
            print_table(title, ["Path", "Queries/s", ""], rows)


if __name__ == "__main__":
    main()
