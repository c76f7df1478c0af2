"""`ringfence serve` beside its peers, under wrk: `python -m benchmarks.sidecar [PART ...]`.

The parts are `rows`, `latency` and `large`. wrk, the model and every server share the machine.
Ringfence runs with full protection, and with budgets so large that it refuses nothing.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from benchmarks.datasets import fashion_mnist
from infra.servers import free_port, kafka
from ringfence.profile import Profile
from ringfence_services.launch import launch_sidecar
from tests.support.servers import running

ROOT = Path(__file__).parents[1]
FEATURES = 30
AUTO_TOPICS = {"auto.create.topics.enable": "true"}
ROUNDS, SECONDS, CONNECTIONS = 3, 3, 64
RATES_HEAD = """
| Request | Server | Requests/s | Of the first | CPU µs a request, + helper's |
|---|---|--:|--:|--:|"""
random = np.random.default_rng(0)
CENTRES, MIXING = random.normal(size=(10, 12)) * 2, random.normal(size=(12, FEATURES))


@dataclass
class Load:
    name: str
    path: str
    file: Path
    binary_head: int = 0
    connections: int = CONNECTIONS


@dataclass
class Server:
    name: str
    url: str
    pid: int
    sent: int = 0  # so that each run goes on with inputs that it has not seen


class Result(NamedTuple):
    rate: float
    median_ms: float
    p99_ms: float
    cpu_us: float  # a request, in the serving process
    helper_us: float  # and in its children: Ringfence's linker, ledger and history


def table_rows(count):
    latent = CENTRES[random.integers(10, size=count)] + random.normal(size=(count, 12))
    return (latent @ MIXING + random.normal(size=(count, FEATURES)) * 0.3).astype(np.float32)


def pictures(small):
    """224×224 colour images, enlarged from Fashion-MNIST with a tint and grain."""
    grey = small.reshape(-1, 1, 28, 28).repeat(8, axis=2).repeat(8, axis=3)
    tinted = grey * random.uniform(0.5, 1, (len(small), 3, 1, 1)).astype(np.float32)
    return tinted + random.random(tinted.shape, np.float32) / 50


def body_of(array, **fields):
    tensor = {"name": "x", "shape": array.shape, "datatype": "FP32"}
    tensor |= fields or {"data": array.ravel()}
    return orjson.dumps({"inputs": [tensor]}, option=orjson.OPT_SERIALIZE_NUMPY)


def save(path, bodies):
    with path.open("wb") as file:
        file.writelines(b"%010d%s" % (len(body), body) for body in bodies)
    return path


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cpu_of_family(pid):
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [child for each in lists for child in each.read_text().split()]
    return np.array([cpu_seconds(pid), sum(map(cpu_seconds, children))])


def measure(server, load, seconds=SECONDS, rate=None):
    pause = 1000 * load.connections / rate if rate else 0
    command = ["wrk", "-t1", f"-c{load.connections}", f"-d{seconds}s", "--timeout=30s"]
    command += ["-s", Path(__file__).with_suffix(".lua"), server.url, "--"]
    command += [load.file, load.path, server.sent, pause, load.binary_head]
    before = cpu_of_family(server.pid)
    variables = os.environ | ({"PACED": "1"} if rate else {})
    output = subprocess.check_output(list(map(str, command)), env=variables, text=True)
    count, taken, median, p99, errors = map(float, output.splitlines()[-1].split())
    if errors or not count:
        raise RuntimeError(f"{server.name} failed {errors:.0f} of {count:.0f} requests")
    server.sent += int(count) + load.connections
    return Result(count / taken, median, p99, *(cpu_of_family(server.pid) - before) / count * 1e6)


def compare(servers, load, rounds=ROUNDS):
    """Print the medians of interleaved rounds, and return the last server's rate."""
    runs = [[measure(server, load) for server in servers] for _ in range(rounds)]
    results = [Result(*row) for row in np.median(runs, axis=0)]
    for server, result in zip(servers, results, strict=True):
        cpu = f"{result.cpu_us:,.0f}" + (f" + {result.helper_us:,.0f}" if result.helper_us else "")
        share = result.rate / results[0].rate
        print(f"| {load.name} | {server.name} | {result.rate:,.0f} | {share:.0%} | {cpu} |")
    return results[-1].rate


def single_rows(folder, name, ring_share=0.0):
    rows, ring = table_rows(150_000), random.random(150_000) < ring_share
    seeds = table_rows(40)[random.integers(40, size=ring.sum())]
    rows[ring] = seeds + random.normal(size=seeds.shape) * 0.01
    bodies = (
        b" " * int(member) + body_of(row[None]) for row, member in zip(rows, ring, strict=True)
    )
    return Load(name, "/v2/models/rows/infer", save(folder / f"rows-{ring_share}", bodies))


def large_loads(folder, images):
    batches = images[5000:35_720].reshape(-1, 256, 784)
    shown = pictures(images[-48:])[:, None]
    head = body_of(shown[0], parameters={"binary_data_size": shown[0].nbytes})
    kinds = [
        ("256 rows of 30, JSON", "rows", map(body_of, table_rows(256_000).reshape(-1, 256, 30)), 0),
        ("256 rows of 784, JSON", "digits", map(body_of, batches), 0),
        ("224×224×3, JSON", "pictures", map(body_of, shown), 0),
        ("224×224×3, binary", "pictures", (head + each.tobytes() for each in shown), len(head)),
    ]
    for name, model, bodies, binary_head in kinds:
        file = save(folder / "large", bodies)
        yield Load(name, f"/v2/models/{model}/infer", file, binary_head, connections=8)


def start_ringfence(stack, folder, upstream, references, *flags):
    config = ""
    for model, reference in references.items():
        (folder / model).write_bytes(Profile.fit(reference).to_bytes())
        config += f'[models.{model}]\nreference = "{folder / model}"\n'
        config += 'output = "embedding=embedding"\n' * (model == "embedder")
    (folder / "config.toml").write_text(config)
    flags += ("--config", folder / "config.toml", "--upstream", upstream, "--plan", 1e6)
    flags += ("--off-support-pool", 1e4)
    sidecar = stack.enter_context(launch_sidecar(folder / "data", *flags))
    return Server("Ringfence", sidecar.url, sidecar.process.pid)


def start_peer(stack, folder, name, *addresses):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "benchmarks.sidecar_peers", name, str(port), *addresses]
    process = stack.enter_context(running(command, folder, [url], {"PYTHONPATH": str(ROOT)}))
    return Server(name.replace("_", " "), url, process.pid)


def main(parts):
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        upstream = start_peer(stack, folder, "model").url
        bare = start_peer(stack, folder, "pass_through", upstream)
        references = {"rows": table_rows(5000)}
        if "large" in parts:
            images = fashion_mnist()[0].reshape(-1, 784).astype(np.float32)
            images /= images.max()
            references |= {"digits": images[:5000], "pictures": pictures(images[:200])}
        ringfence = start_ringfence(stack, folder, upstream, references)
        honest = single_rows(folder, "1 row of 30")
        rate = measure(ringfence, honest).rate  # it also meets its 5,000 accounts

        if "rows" in parts:
            print(RATES_HEAD)
            with ExitStack() as brokers:
                broker = brokers.enter_context(kafka(folder / "kafka", config=AUTO_TOPICS))
                usual = start_peer(brokers, folder, "assembled", upstream, broker.address)
                measure(usual, honest)
                rate = compare([bare, usual, ringfence], honest)
        if "latency" in parts:
            print("\n| Half of Ringfence's top rate | Server | Requests/s | Median ms | p99 ms |")
            print("|---|---|--:|--:|--:|")
            ring = single_rows(folder, "a tenth from a ring", 0.1)
            for server, load in ((bare, honest), (ringfence, honest), (ringfence, ring)):
                result = measure(server, load, 2 * SECONDS, rate / 2)
                figures = f"{result.rate:,.0f} | {result.median_ms:.2f} | {result.p99_ms:.2f}"
                print(f"| {load.name} | {server.name} | {figures} |")
        if "large" in parts:  # last, as it leaves the linker with a backlog
            print(RATES_HEAD)
            parsing = start_peer(stack, folder, "parse_and_forward", upstream)
            for load in large_loads(folder, images):
                compare([parsing, ringfence], load, rounds=1)


if __name__ == "__main__":
    main(sys.argv[1:] or ["rows", "latency", "large"])
