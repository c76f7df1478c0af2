"""The CPU time of a request in each protocol and through `Guard`: `python -m benchmarks.protocols`.

The setting is that of `benchmarks.sidecar`. The pass-through parses nothing.
"""

import asyncio
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import grpc
import numpy as np
import orjson

from benchmarks.experiments.tables import print_table
from benchmarks.sidecar import (
    Load,
    body_of,
    cpu_of_family,
    measure,
    random,
    save,
    start_peer,
    start_ringfence,
    table_rows,
)
from infra.servers import free_port
from ringfence.guard import Guard
from ringfence_services.sidecar.front.protocols.v2_messages import messages

SIZES = {1: 20_000, 64: 2_000}  # rows a request, and distinct requests
SECONDS, CONNECTIONS, ACCOUNTS = 2, 16, 5_000


def texts(count):
    """Twenty words each, as common as Zipf's law has them."""
    words = random.zipf(1.2, (count, 20)) % 20_000
    return np.array([" ".join(f"w{word}" for word in row) for row in words.tolist()], object)


def dumps(**fields):
    return orjson.dumps(fields, option=orjson.OPT_SERIALIZE_NUMPY)


HTTP = {
    "V2": ("/v2/models/rows/infer", table_rows, body_of),
    "V1": ("/v1/models/rows:predict", table_rows, lambda x: dumps(instances=x)),
    "MLflow": ("/models/rows/invocations", table_rows, lambda x: dumps(inputs=x)),
    "TEI": ("/models/text/predict", texts, lambda x: dumps(inputs=x[:, None].tolist())),
    "embeddings": ("/v1/embeddings", texts, lambda x: dumps(model="embedder", input=list(x))),
    "chat": (
        "/v1/chat/completions",
        texts,
        lambda x: dumps(model="text", messages=[{"role": "user", "content": t} for t in x]),
    ),
}


def batches(make, rows):
    return np.split(make(rows * SIZES[rows]), SIZES[rows])


async def over_grpc(server, port, rows):
    """wrk speaks no gRPC, and grpcio's client is too slow to fill the sidecar."""
    tensor = {"name": "x", "datatype": "FP32", "shape": (rows, 30)}
    unsent = [
        messages.Request(model_name="rows", inputs=[tensor], raw=[x.tobytes()]).SerializeToString()
        for x in batches(table_rows, rows)
    ]
    async with grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel:
        infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
        before, until = cpu_of_family(server.pid), time.monotonic() + SECONDS

        async def send():
            while unsent and time.monotonic() < until:
                account = "x-account-id", f"a{random.integers(ACCOUNTS)}"
                await infer(unsent.pop(), metadata=[account])

        await asyncio.gather(*(send() for _ in range(CONNECTIONS)))
    return (cpu_of_family(server.pid) - before) / (SIZES[rows] - len(unsent)) * 1e6


def through_guard(reference, rows):
    scores, inputs = random.dirichlet(np.full(10, 0.3), rows), batches(table_rows, rows)
    guard, began = Guard(lambda _: scores, reference), time.process_time()
    for number, each in enumerate(inputs):
        guard.predict(f"a{number % ACCOUNTS}", each)
    return (time.process_time() - began) / len(inputs) * 1e6


def results(stack, folder):
    upstream, port = start_peer(stack, folder, "model").url, free_port()
    references = {"rows": table_rows(5000), "text": texts(5000), "embedder": texts(5000)}
    bare = start_peer(stack, folder, "pass_through", upstream)
    ours = start_ringfence(stack, folder, upstream, references, "--grpc-port", port)
    for rows in SIZES:
        for name, (path, make, write) in HTTP.items():
            if name == "chat" and rows > 1:
                continue
            file = save(folder / "bodies", map(write, batches(make, rows)))
            load = Load(name, path, file, connections=CONNECTIONS)
            measure(ours, load, 1)  # to warm up
            floor, result = (measure(server, load, SECONDS) for server in (bare, ours))
            yield name, rows, *(f"{us:,.0f}" for us in (floor.cpu_us, *result[-2:]))
        yield (
            "V2 gRPC",
            rows,
            "",
            *(f"{us:,.0f}" for us in asyncio.run(over_grpc(ours, port, rows))),
        )
        yield "`Guard`", rows, "", f"{through_guard(references['rows'], rows):,.0f}", ""


def main():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        headings = ["Interface", "Rows", "Pass-through", "Ringfence", "Its helper"]
        print_table("CPU µs a request", headings, results(stack, folder))


if __name__ == "__main__":
    main()
