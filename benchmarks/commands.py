"""How long each command and console page takes, on a small and a large deployment. Needs `wrk`."""

import json
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow.parquet as pq

from benchmarks.experiments.tables import print_table
from benchmarks.scan import as_table
from benchmarks.sidecar import Server, measure, single_rows, start_peer, table_rows
from benchmarks.traffic import simulate
from ringfence.profile import Profile
from ringfence_services.launch import launch_sidecar

RUNS = 3
# requests in the history, reference rows, and honest accounts in the log
SIZES = {"Small": (1_000, 500, 50), "Large": (200_000, 10_000, 3_000)}


def seconds(call, before=lambda: None):
    runs = []
    for _ in range(RUNS):
        before()
        started = time.perf_counter()
        call()
        runs.append(time.perf_counter() - started)
    return f"{median(runs):.2f}"


def ringfence(*arguments):
    command = [Path(sys.executable).with_name("ringfence"), *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout


def on_files(folder, reference_rows, accounts):
    log = simulate("fashion", accounts, reference=reference_rows)
    reference, profile, queries = (folder / name for name in ("rows.npy", "images", "log.parquet"))
    np.save(reference, log.reference)
    pq.write_table(as_table(log), queries)
    print(f"{len(log):,} queries in the log", file=sys.stderr)
    yield "`--help`", partial(ringfence, "--help")
    yield "`fit`", partial(ringfence, "fit", reference, "-o", profile)
    yield "`scan`", partial(ringfence, "scan", queries, "--reference", profile)
    yield "`scan`, with no reference", partial(ringfence, "scan", queries)


def on_a_sidecar(stack, folder, requests):
    profile, data = folder / "table", folder / "data"
    profile.write_bytes(Profile.fit(table_rows(5_000)).to_bytes())
    flags = "--upstream", start_peer(stack, folder, "model").url, "--model", "rows"
    flags += "--shadow", "--reference", profile, "--plan", 1e6, "--off-support-pool", 1e4
    running = stack.enter_context(ExitStack())
    sidecar = running.enter_context(launch_sidecar(data, *flags))
    server, load = Server("", sidecar.url, sidecar.process.pid), single_rows(folder, "", 0.1)
    while server.sent < requests:
        measure(server, load, 1, rate=1_000 if requests < 10_000 else None)
    print(f"{server.sent:,} requests in the history", file=sys.stderr)

    def command(*arguments):
        return partial(ringfence, *arguments, "--data-dir", data)

    def page(path):
        headers = {"Authorization": f"Bearer {sidecar.token}"}
        request = urllib.request.Request(f"{sidecar.admin_url}/console/{path}", headers=headers)
        return lambda: urllib.request.urlopen(request).read()

    busiest = "SELECT account, count() AS n FROM requests GROUP BY account ORDER BY n DESC LIMIT 1"
    account = json.loads(command("sql", busiest, "--json")())[0]["account"]
    yield "`link`", command("link", account, "a1", "a2")
    yield "`sql`", command("sql", busiest)
    yield "`explain` an account", command("explain", account)
    yield "`explain` a coalition", command("explain", "c-1")
    yield "`alerts`", command("alerts")
    yield "`shadow-report`", command("shadow-report")
    yield "console: overview", page("")
    yield "console: a coalition", page("coalition?id=c-1")
    yield "console: an account", page(f"account?id={account}")
    yield "`grant`", command("grant", account, "--amount", "1")
    yield "`exempt`", command("exempt", "a3")
    yield "`unlink`", command("unlink", account)
    yield "`erase`", command("erase", account)
    yield (
        "`serve`, until ready",
        lambda: running.enter_context(launch_sidecar(data, *flags)),
        running.close,
    )


def column(requests, reference_rows, accounts):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        times = {name: seconds(call) for name, call in on_files(folder, reference_rows, accounts)}
        return times | {name: seconds(*how) for name, *how in on_a_sidecar(stack, folder, requests)}


def main():
    columns = [column(*size) for size in SIZES.values()]
    rows = [(name, *(times[name] for times in columns)) for name in columns[0]]
    print_table(f"Seconds, the median of {RUNS} runs", ["Command", *SIZES], rows)


if __name__ == "__main__":
    main()
