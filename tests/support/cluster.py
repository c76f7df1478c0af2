"""A whole deployment on loopback, its clients, and the audit that must hold after any failure."""

import asyncio
import json
import os
import secrets
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cache

import msgspec
import numpy as np
import psutil
import requests
from aiokafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from ringfence.profile import Profile
from ringfence_services.demo.model_server import model_server
from ringfence_services.history.settings import ClickHouseSettings
from ringfence_services.history.store import History
from ringfence_services.launch import launch_sidecar
from ringfence_streams.agents.ledger_log import recover
from ringfence_streams.agents.monitoring import FENCE
from ringfence_streams.agents.shelves import INDEX
from ringfence_streams.clients import Reader, hush, new_producer, running, send_all
from ringfence_streams.parts import Joiner
from ringfence_streams.settings import KafkaSettings
from ringfence_streams.topics import Topics

RINGFENCE = [sys.executable, "-P", "-m", "ringfence_services"]
MODEL, WIDTH, PATIENCE = "m", 32, 180
CENTRES = np.random.default_rng(0).normal(0, 1.5, (10, WIDTH))


def ordinary(rng, rows):
    return CENTRES[rng.integers(len(CENTRES), size=rows)] + rng.normal(size=(rows, WIDTH))


def flooding(rng, seeds, rows):
    """Jittered copies of a few inputs, as a ring that averages the noise away sends them."""
    return seeds[rng.integers(len(seeds), size=rows)] + rng.normal(0, 0.01, (rows, WIDTH))


def predict(rows):
    odds = np.exp(rows @ CENTRES.T / WIDTH)
    return odds / odds.sum(1, keepdims=True)


@cache
def profile():
    return Profile.fit(ordinary(np.random.default_rng(1), 3000))


def until(condition, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.25)
    return result


def ringfence(*arguments, **options):
    command = [*RINGFENCE, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def metric(url, name, **labels):
    """The sum over matching samples."""
    families = text_string_to_metric_families(requests.get(f"{url}/metrics", timeout=60).text)
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


class Worker:
    def __init__(self, folder, flags):
        self.folder, self.log = folder, folder.with_suffix(".log")
        self._command = [*RINGFENCE, "worker", "--data-dir", str(folder), *map(str, flags)]
        self.start()

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, stdout=subprocess.PIPE, stderr=log, process_group=0
            )
        with self.process.stdout as lines:
            ready = lines.readline()
        assert ready, self.log.read_text()
        self.url = json.loads(ready)["admin_url"]

    @property
    def running(self):
        return self.process.poll() is None

    def processes(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children()]

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def kill(self):
        if self.running:
            self.signal_all(signal.SIGKILL)
            self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log.read_text()

    def metric(self, name, **labels):
        return metric(self.url, f"ringfence_worker_{name}", **labels)

    def status(self, path):
        return requests.get(self.url + path, timeout=60).status_code


class Cluster:
    """Has topics and a database of its own, so that many can share one pair of servers."""

    def __init__(self, folder, broker, database=None):
        hush()
        self.folder, self.broker, self.database = folder, broker, database
        self.prefix = f"rf{secrets.token_hex(3)}"
        self.topics = Topics(self.prefix)
        self.kafka = KafkaSettings(kafka=broker.address, kafka_prefix=self.prefix)
        self.flags = ["--kafka", broker.address, "--kafka-prefix", self.prefix]
        self.clickhouse = f"{database.url}/{self.prefix}" if database else ""
        self.key_file, self.profile_file = folder / "key", folder / "profile"
        self.key_file.write_text("the key that all replicas share")
        self.profile_file.write_bytes(profile().to_bytes())
        self.workers, self.sidecars, self._sidecar_flags = [], {}, {}
        self._stack = ExitStack()
        self.upstream = self._stack.enter_context(model_server(predict))

    def close(self):
        for sidecar in self.sidecars.values():
            sidecar.process.kill()
        for worker in self.workers:
            worker.kill()
        self._stack.close()

    def add_worker(self, *flags):
        history = ["--clickhouse", self.clickhouse] if self.clickhouse else []
        flags = [*self.flags, *history, "--admin-port", 0, *flags]
        self.workers.append(Worker(self.folder / f"worker{len(self.workers)}", flags))
        return self.workers[-1]

    def start_sidecar(self, name, *flags):
        """Under a name that was used before, it has the same flags and data directory."""
        flags = self._sidecar_flags.setdefault(name, flags)
        model = "--upstream", self.upstream, "--model", MODEL, "--reference", self.profile_file
        launch = launch_sidecar(
            self.folder / name, *self.flags, *model, "--key-file", self.key_file, *flags
        )
        self.sidecars[name] = self._stack.enter_context(launch)
        return self.sidecars[name]

    def kill_sidecar(self, name):
        self.sidecars[name].process.kill()
        self.sidecars[name].process.wait()

    def leader(self, among=None):
        def find():
            running = (worker for worker in among or self.workers if worker.running)
            return next((w for w in running if w.metric("partitions", agent="coordinator")), None)

        return until(find, "a worker coordinates")

    def wait_for_agents(self, partitions=4):
        def settled():
            running = [worker for worker in self.workers if worker.running]
            held = [worker.metric("partitions", agent="monitor") for worker in running]
            idle = not any(worker.metric("lag") for worker in running)
            return all(held) and sum(held) == partitions and idle

        self.leader()
        until(settled, "the workers share the table and have nothing to do")

    def wait_for_ledger(self):
        def settled():
            urls = (sidecar.admin_url for sidecar in self.sidecars.values())
            return not any(metric(url, "ringfence_ledger_lag_seconds") for url in urls)

        until(settled, "the ledger has settled every replica's events")

    def command(self, action, *accounts):
        sidecar = next(iter(self.sidecars.values()))
        response = requests.post(
            f"{sidecar.admin_url}/api/commands",
            json={"action": action, "accounts": accounts, "operator": "test", "reason": "test"},
            headers={"Authorization": f"Bearer {sidecar.token}"},
            timeout=PATIENCE,
        )
        assert response.ok, response.text
        self.wait_for_ledger()

    def sql(self, query):
        with closing(History.server(ClickHouseSettings(clickhouse=self.clickhouse))) as history:
            return history.query(query).rows

    def with_reader(self, use):
        async def run():
            reader = Reader(self.kafka)
            async with running(reader.consumer):
                return await use(reader)

        return asyncio.run(run())

    def messages(self, topic, partitions=1):
        """All that is committed and not yet trimmed."""

        async def read(reader):
            found = []
            for partition in (TopicPartition(topic, number) for number in range(partitions)):
                async for messages in reader.read(partition, 0, await reader.end(partition)):
                    found += messages
            return found

        return self.with_reader(read)

    def values(self, topic):
        return list(filter(None, map(Joiner().add, self.messages(topic))))

    def decisions(self):
        latest = {m.key.decode(): m.value for m in self.messages(self.topics.decisions)}
        return {account: value and json.loads(value) for account, value in latest.items()}

    def table(self, partitions=4):
        """Stored sketches by account, as the changelog has them. None is a deletion."""
        messages = self.messages(self.topics.sketches, partitions)
        entries = (message for message in messages if message.key not in (FENCE, INDEX))
        return {msgspec.msgpack.decode(entry.key)[-1]: entry.value for entry in entries}

    def send(self, messages, seconds_apart=0):
        async def run():
            async with running(new_producer(self.kafka)) as producer:
                for group in ([message] for message in messages) if seconds_apart else [messages]:
                    await asyncio.gather(send_all(producer, group), asyncio.sleep(seconds_apart))

        asyncio.run(run())

    def ledger(self):
        """The coordinator that a new worker would start from."""
        counts = Counter()
        state = self.with_reader(lambda reader: recover(reader, self.topics, counts))
        assert not counts["replay_mismatches"]
        return state.coordinator

    def charged(self):
        rows = Counter()
        for book in self.ledger().ledger.books():
            rows.update({account: spent.rows for account, spent in book.accounts.items()})
        return rows


class Clients:
    """Keep their own count of what they were told."""

    def __init__(self, cluster, seed=0):
        self.cluster, self.rng = cluster, np.random.default_rng(seed)
        self.answered, self.unknown, self.statuses = Counter(), Counter(), Counter()
        self.request_ids = {}
        self._session = requests.Session()

    def ask(self, sidecar, account, rows):
        """Returns the status, or None if the connection broke and the charge is unknown."""
        data = {"name": "x", "datatype": "FP64", "shape": rows.shape, "data": rows.ravel().tolist()}
        url = f"{self.cluster.sidecars[sidecar].url}/v2/models/{MODEL}/infer"
        try:
            response = self._session.post(
                url, json={"inputs": [data]}, headers={"X-Account-Id": account}, timeout=PATIENCE
            )
        except requests.RequestException as error:
            if "Connection refused" not in str(error):
                self.unknown[account] += len(rows)
            return None
        self.statuses[response.status_code] += 1
        if response.ok:
            self.answered[account] += len(rows)
            self.request_ids[response.headers["Ringfence-Request-Id"]] = account
        return response.status_code

    def ask_ordinary(self, account):
        sidecar = self.rng.choice(list(self.cluster.sidecars))
        return self.ask(sidecar, account, ordinary(self.rng, self.rng.integers(1, 4)))

    def forget(self, account):
        del self.answered[account]
        self.request_ids = {key: name for key, name in self.request_ids.items() if name != account}

    def wait_for_answers(self, count=20):
        wanted = self.statuses[200] + count
        until(lambda: self.statuses[200] >= wanted, "clients get answers")

    @contextmanager
    def traffic(self, pick_account, per_second=20):
        """Ordinary queries, in the background."""
        done = threading.Event()

        def send():
            while not done.wait(self.rng.exponential(1 / per_second)):
                self.ask_ordinary(pick_account(self.rng))

        thread = threading.Thread(target=send)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def audit(self):
        """Every answer is charged once, and is in the history once. Returns the rows charged."""
        cluster = self.cluster
        cluster.wait_for_ledger()
        charged = cluster.charged()
        assert not self.answered - charged, "answers that the ledger did not charge"
        assert not charged - self.answered - self.unknown, "charges for no answer"
        totals = (
            "SELECT account, sum(rows) FROM requests WHERE outcome = 'answered' GROUP BY account"
        )
        until(lambda: Counter(dict(cluster.sql(totals))) == charged, "the history agrees")
        ids = [name for (name,) in cluster.sql("SELECT id FROM requests")]
        assert len(ids) == len(set(ids))
        assert self.request_ids.keys() <= set(ids)
        return charged
