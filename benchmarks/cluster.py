"""A worker's queries a CPU-second beside an idle Faust agent's, and the time to enforcement."""

import argparse
import asyncio
import itertools
import multiprocessing
import os
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import requests

from infra import servers
from ringfence.keys import Key
from ringfence.protection import Call
from ringfence_schemas.events import Batch, Request
from ringfence_schemas.policy import Policy
from ringfence_services.publish.observer import Observer
from ringfence_streams.admin import create_topics
from ringfence_streams.parts import Message, split
from tests.support.cluster import Clients, Cluster, flooding, ordinary, profile, until

MESSAGE_ROWS = 640  # what a replica at 32,000 queries/s sends at a time
BACKGROUND_PER_SECOND = 8 * MESSAGE_ROWS
SHAPES = (1, 200), (1, 50), (1, 2), (32, 50)  # rows a request, and rows an account


def make_batches(total, rows, accounts, per_second=32_000, thieves=0.01):
    """What a replica would send for customers and a ring. With no `accounts`, each is new."""
    rng, start, seq = np.random.default_rng(5), time.time(), itertools.count(1)
    model = Observer("load", profile(), Policy(period_days=36_500), Key(bytes(16)))
    registration, seeds = model.registration(start), ordinary(rng, 50)
    registration.seq = next(seq)
    yield Batch("load", [registration])
    for done in range(0, total, MESSAGE_ROWS):
        calls = []
        for offset in range(done, done + MESSAGE_ROWS, rows):
            thief = rng.random() < thieves
            number = int(rng.integers(100 if thief else accounts)) if accounts else offset
            request = Request(
                seq=next(seq),
                ts=start + offset / per_second,
                id=rng.bytes(12).hex(),
                model=model.name,
                account=f"{'thief' if thief else 'customer'}-{number}",
                rows=rows,
                signals=(1 + 2 * number + thief, 1 + number % 40, 0),
                profile=profile().id,
            )
            inputs = flooding(rng, seeds, rows) if thief else ordinary(rng, rows)
            calls.append(Call(request, profile().space.prepare(inputs)))
        model.observe(calls)
        yield Batch("load", [call.request for call in calls])


def messages_of(cluster, batches):
    return [m for batch in batches for m in split(cluster.topics.queries, batch.to_bytes())]


def cpu_of(processes):
    return np.array([sum(process.cpu_times()[:2]) for process in processes])


def worker_speed(cluster, total, rows, accounts):
    """CPU-seconds of the agents, with a checkpoint at the end, and of the history writer."""
    worker = cluster.add_worker()
    messages = messages_of(cluster, make_batches(total, rows, accounts))
    cluster.wait_for_agents()
    parent, *agents = processes = worker.processes()
    before = cpu_of(processes)
    cluster.send(messages)
    until(lambda: worker.metric("queries_total", agent="monitor") >= total, "all rows are sketched")
    until(lambda: worker.metric("history_requests_total") >= total // rows, "all are stored")
    cluster.wait_for_agents()
    history = cpu_of([parent])[0] - before[0]
    for agent in agents:
        agent.terminate()
    until(lambda: worker.metric("restarts_total") >= 2, "both agents have saved and ended")
    return sum(parent.cpu_times()[2:4]) - before[1:].sum(), history


def recovery(cluster, accounts):
    """Kill a worker that holds `accounts`, and time its return."""
    worker = cluster.add_worker()
    cluster.wait_for_agents()
    batches = make_batches(accounts, 1, None, thieves=0)
    while some := list(itertools.islice(batches, 100)):
        cluster.send(messages_of(cluster, some))
    until(lambda: worker.metric("queries_total", agent="monitor") >= accounts, "all are in", 1800)
    time.sleep(35)  # for the table's checkpoints
    memory = sum(process.memory_info().rss for process in worker.processes())
    worker.kill()
    began = time.monotonic()
    worker.start()
    print(f"| {accounts:,} accounts, {memory / 2**30:.1f} GiB | Back after | CPU-seconds |")
    print("|---|--:|--:|")
    for index, (agent, partitions) in enumerate({"coordinator": 1, "monitor": 4}.items(), 1):
        ready = partial(worker.metric, "partitions", agent=agent)
        until(lambda ready=ready, wanted=partitions: ready() == wanted, "it is back", 1800)
        (cpu,) = cpu_of([worker.processes()[index]])
        print(f"| {agent} | {time.monotonic() - began:.0f} s | {cpu:.0f} |", flush=True)


def do_nothing(address, topic, total, folder, result):
    import faust

    async def run():
        app = faust.App(topic, broker=f"kafka://{address}", datadir=folder, web_enabled=False)

        @app.agent(app.topic(topic, value_serializer="raw"))
        async def idle(stream):
            async for count, _ in stream.enumerate(1):
                if count == 1:
                    began = time.process_time()
                elif count == total:
                    result.send(time.process_time() - began)
                    os._exit(0)

        await app.start()
        await asyncio.Future()

    asyncio.run(run())


def faust_speed(cluster, total):
    topic = cluster.topics.queries
    create_topics(cluster.kafka, [topic])
    events = itertools.chain.from_iterable(b.events for b in make_batches(MESSAGE_ROWS, 1, 100))
    value = Batch("load", [list(events)[-1]]).to_bytes()
    cluster.send(Message(topic, value) for _ in range(total))
    context = multiprocessing.get_context("spawn")
    receive, send = context.Pipe(duplex=False)
    arguments = cluster.broker.address, topic, total, cluster.folder, send
    context.Process(target=do_nothing, args=arguments, daemon=True).start()
    send.close()
    return total / receive.recv()


def time_to_enforcement(cluster, seconds):
    """For each linked account: from the deciding query until both replicas held it to its ring."""
    for _ in range(2):
        cluster.add_worker()
    total = seconds * BACKGROUND_PER_SECOND
    load = messages_of(cluster, make_batches(total, 1, total // 50, BACKGROUND_PER_SECOND, 0))
    cluster.wait_for_agents()
    clients, seen, done = Clients(cluster), defaultdict(list), threading.Event()

    def watch(name):
        session, url = requests.Session(), f"{cluster.sidecars[name].admin_url}/metrics"
        while not done.wait(0.025):
            linked = session.get(url).text.split("\nringfence_linked_accounts ")[1].split()[0]
            seen[name] += [time.time()] * (int(float(linked)) - len(seen[name]))

    for name in "ab":
        cluster.start_sidecar(name)
        threading.Thread(target=watch, args=[name]).start()
    try:
        loading = threading.Thread(target=cluster.send, args=[load, seconds / len(load)])
        loading.start()
        for ring in itertools.takewhile(lambda _: loading.is_alive(), itertools.count()):
            seeds = ordinary(clients.rng, 4)
            for turn in range(100):
                account = f"ring-{ring}-{turn % 10}"
                clients.ask("ab"[turn % 2], account, flooding(clients.rng, seeds, 1))
                time.sleep(0.005)
        cluster.wait_for_ledger()
        time.sleep(1)
    finally:
        done.set()
    coalitions = cluster.ledger().linker.coalitions()
    decided = sorted(ts for coalition in coalitions for ts in coalition.members.values())
    return np.maximum(seen["a"], seen["b"]) - decided


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=250 * MESSAGE_ROWS)
    parser.add_argument("--seconds", type=int, default=20, help="of the latency run")
    parser.add_argument("--recover", type=int, metavar="ACCOUNTS", help="time only a recovery")
    args = parser.parse_args()
    total = args.rows // MESSAGE_ROWS * MESSAGE_ROWS
    with (
        tempfile.TemporaryDirectory() as scratch,
        servers.kafka(Path(scratch, "kafka")) as broker,
        servers.clickhouse(Path(scratch, "clickhouse")) as database,
    ):

        def fresh():
            return closing(Cluster(Path(tempfile.mkdtemp(dir=scratch)), broker, database))

        if args.recover:
            with fresh() as cluster:
                recovery(cluster, args.recover)
            return
        print("| Queries a CPU-second | Linker, ledger and Monitor | With the history writer |")
        print("|---|--:|--:|")
        for rows, each in SHAPES:
            name = f"{rows}-row requests, {each} rows an account"
            with fresh() as cluster:
                agents, history = worker_speed(cluster, total, rows, total // each)
            print(f"| {name} | {total / agents:,.0f} | {total / (agents + history):,.0f} |")
        with fresh() as cluster:
            idle = faust_speed(cluster, total // 4)
        print(f"| Faust agent that does nothing, one event a message | {idle:,.0f} | |", flush=True)
        with fresh() as cluster:
            delays = time_to_enforcement(cluster, args.seconds)
    middle, tail = np.percentile(delays, [50, 99])
    print(
        f"\nDeciding query to enforcement on both replicas, under {BACKGROUND_PER_SECOND:,} "
        f"queries/s: median {middle:.2f} s, p99 {tail:.2f} s ({len(delays)} accounts)."
    )


if __name__ == "__main__":
    main()
