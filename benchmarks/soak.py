"""Account churn and random kills: do memory and disk stay flat, and does the ledger add up?"""

import argparse
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil
from kafka.admin import ConfigResource

from infra import servers
from ringfence.collusion.neighbours import MEMORY
from ringfence_streams.admin import connect
from tests.support.cluster import Clients, Cluster, ordinary

ACTIVE_ACCOUNTS, NEW_ACCOUNTS_A_SECOND = 300, 5
KEPT_MS = 120_000  # in place of hours and days, so that a short run reaches a steady state
WARM_UP_BATCH = 32
MIB = 2**20


def shorten_retention(cluster):
    topics = cluster.topics
    changes = {name: {"segment.ms": KEPT_MS // 2} for name in topics.layouts}
    for name in (topics.leases, topics.partials):
        changes[name]["retention.ms"] = KEPT_MS
    resources = [
        ConfigResource("topic", name, {key: str(value) for key, value in change.items()})
        for name, change in changes.items()
    ]
    with connect(cluster.kafka) as admin:
        admin.alter_configs(resources)


def strike(cluster, rng):
    """Kill something and start it again. Sidecar `a` is spared, so that a leak would show."""
    worker = cluster.workers[rng.integers(2)]
    kind, kill, start = [
        ("worker", worker.kill, worker.start),
        ("worker", worker.kill, worker.start),
        ("sidecar", lambda: cluster.kill_sidecar("b"), lambda: cluster.start_sidecar("b")),
        ("broker", cluster.broker.kill, cluster.broker.start),
        ("ClickHouse", cluster.database.kill, cluster.database.start),
    ][rng.integers(5)]
    kill()
    time.sleep(rng.uniform(0, 15))
    start()
    return kind


def size_of(paths):
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def high_water(process):
    return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0])


def gauges(cluster):
    spared = cluster.sidecars["a"]
    memory = psutil.Process(spared.process.pid).memory_info().rss
    sizes = {"Memory: the sidecar that is never killed": memory}
    with suppress(psutil.Error, OSError, LookupError):
        for worker in cluster.workers:
            parent, *agents = worker.processes()
            held = {f"Memory: a {agent.cmdline()[-1]}": agent.memory_info().rss for agent in agents}
            held["Memory: their parent"] = parent.memory_info().rss
            held["Memory: a whole worker"] = sum(held.values())
            held["Memory: its three high-water marks"] = sum(map(high_water, [parent, *agents]))
            sizes |= {name: max(size, sizes.get(name, 0)) for name, size in held.items()}
    kafka = cluster.broker.folder / "data"
    table = size_of(kafka.glob(f"{cluster.topics.sketches}-*/*.log"))
    return sizes | {
        "Disk: that sidecar": size_of(spared.data_dir.rglob("*")),
        "Disk: a worker": max(size_of(worker.folder.rglob("*")) for worker in cluster.workers),
        "Disk: Kafka, the sketches": table,
        "Disk: Kafka, the other topics": size_of(kafka.glob(f"{cluster.prefix}.*/*.log")) - table,
    }


def soak(cluster, seconds, per_second):
    for _ in range(2):
        cluster.add_worker("--replay-hours", KEPT_MS / 3_600_000)
    cluster.wait_for_agents()
    shorten_retention(cluster)
    for name in "ab":
        cluster.start_sidecar(name, "--period-days", 36_500)
    clients, rng = Clients(cluster), np.random.default_rng(8)
    for turn in range(MEMORY // WARM_UP_BATCH):  # or the linker's window would take an hour to fill
        rows = ordinary(rng, WARM_UP_BATCH)
        clients.ask("ab"[turn % 2], f"account-{turn % ACTIVE_ACCOUNTS}", rows)
    began = time.monotonic()
    samples, kills, next_kill = defaultdict(lambda: ([], [], [], [])), Counter(), 30

    def account(rng):
        oldest = int((time.monotonic() - began) * NEW_ACCOUNTS_A_SECOND)
        return f"account-{oldest + rng.integers(ACTIVE_ACCOUNTS)}"

    with clients.traffic(account, per_second):
        while (elapsed := time.monotonic() - began) < seconds:
            quarter = int(4 * elapsed / seconds)
            for name, size in gauges(cluster).items():
                samples[name][quarter].append(size / MIB)
            if elapsed > next_kill:
                kills[kind := strike(cluster, rng)] += 1
                print(f"{elapsed:5.0f} s: killed a {kind}", file=sys.stderr)
                next_kill = time.monotonic() - began + rng.uniform(30, 90)
            time.sleep(5)

    print("| Median, in MiB | 1st quarter | 2nd | 3rd | 4th | Largest |\n|---|" + "--:|" * 5)
    for name, quarters in samples.items():
        figures = *map(np.median, quarters), max(map(max, quarters))
        print(f"| {name} | {' | '.join(f'{figure:.0f}' for figure in figures)} |")
    print(f"\nKills: {dict(kills)}. Responses by status: {dict(clients.statuses)}.", flush=True)
    charged = clients.audit()
    print(
        f"{len(charged):,} accounts received {clients.answered.total():,} rows, and lost the "
        f"connection over {clients.unknown.total():,}. The ledger charged {charged.total():,}, "
        f"and so says the history. Accounts linked: {len(cluster.ledger().ledger.roster.groups)}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--per-second", type=float, default=30, help="requests, of 1 to 3 rows")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        servers.kafka(Path(scratch, "kafka")) as broker,
        servers.clickhouse(Path(scratch, "clickhouse")) as database,
        closing(Cluster(Path(scratch), broker, database)) as cluster,
    ):
        soak(cluster, 60 * args.minutes, args.per_second)


if __name__ == "__main__":
    main()
