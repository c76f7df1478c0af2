"""The servers of `benchmarks.sidecar`: a model that costs nothing, and the sidecar's peers.

Each runs as `python -m benchmarks.sidecar_peers NAME PORT [UPSTREAM [KAFKA]]`.
"""

import asyncio
import json
import re
import sys
import time
from contextlib import asynccontextmanager
from functools import cache

import aiohttp
import httptools
import numpy as np
import simdjson
import uvloop
from aiohttp import web

from ringfence.process import tune

HEAD_LENGTH = "Inference-Header-Content-Length"
ROWS = re.compile(rb'"shape": ?\[(\d+)')


def result_of(route, rows):
    random = np.random.default_rng(0)
    scores = random.dirichlet(np.full(10, 0.3), rows).astype(np.float32)
    if route == b"infer":
        output = {"name": "scores", "datatype": "FP32", "shape": scores.shape}
        return {"model_name": "m", "outputs": [output | {"data": scores.ravel().tolist()}]}
    if route in (b"rows:predict", b"invocations"):
        return {"predictions": scores.tolist()}
    if route == b"predict":
        return [
            [{"label": str(i), "score": p} for i, p in enumerate(row)] for row in scores.tolist()
        ]
    if route == b"embeddings":
        vectors = random.normal(size=(rows, 384))
        vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).round(9).tolist()
        return {"data": [{"index": i, "embedding": row} for i, row in enumerate(vectors)]}
    if route == b"completions":
        return {"choices": [{"message": {"role": "assistant", "content": "word " * 100}}]}
    return {"extensions": ["binary_tensor_data"]}


@cache
def canned(route, rows):
    body = json.dumps(result_of(route, rows)).encode()
    head = f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n".encode() + body


class Model(asyncio.Protocol):
    """Reads a whole request, and gives a fixed answer for each of its rows."""

    def connection_made(self, transport):
        self.transport, self.parser = transport, httptools.HttpRequestParser(self)

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_url(self, url):
        self.route, self.body = url.rpartition(b"/")[2], b""

    def on_body(self, chunk):
        self.body += chunk[: 200 - len(self.body)] if self.route == b"infer" else chunk

    def on_message_complete(self):
        if shape := ROWS.search(self.body[:200]):
            rows = int(shape[1])
        else:
            fields = simdjson.loads(self.body or "{}").values()
            rows = sum(len(value) for value in fields if isinstance(value, list))
        self.transport.write(canned(self.route, rows))


async def model(port):
    server = await asyncio.get_running_loop().create_server(Model, "127.0.0.1", port)
    await server.serve_forever()


async def pass_through(port, upstream, inspect=None):
    """aiohttp's low-level server and its client, on uvloop."""
    async with aiohttp.ClientSession(upstream) as session:

        async def forward(request):
            body = await request.content.read()
            if inspect and body:
                inspect(body, request.headers)
            async with session.post(request.path, data=body) as response:
                return web.Response(body=await response.read(), content_type="application/json")

        runner = web.ServerRunner(web.Server(forward, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        await asyncio.Event().wait()


async def parse_and_forward(port, upstream):
    """The pass-through, after reading the input into numpy with the fastest parser we know."""
    parser = simdjson.Parser()

    def parse(body, headers):
        length = int(headers.get(HEAD_LENGTH, len(body)))
        tensor = parser.parse(body[:length])["inputs"][0]
        if length < len(body):
            values = np.frombuffer(body, np.float32, offset=length)
        else:
            values = np.frombuffer(tensor["data"].as_buffer(of_type="d"))
        return values.reshape(list(tensor["shape"]))

    await pass_through(port, upstream, parse)


async def assembled(port, upstream, kafka):
    """FastAPI, an aiohttp client, ART's GaussianNoise, and one kafka-python event a request."""
    import uvicorn
    from art.defences.postprocessor import GaussianNoise
    from fastapi import FastAPI, Request, Response
    from kafka import KafkaProducer

    noise, producer = GaussianNoise(scale=0.01), KafkaProducer(bootstrap_servers=kafka, linger_ms=5)
    producer.send("queries", b"{}").get(120)

    @asynccontextmanager
    async def lifespan(app):
        async with aiohttp.ClientSession(upstream) as app.state.session:
            yield

    app = FastAPI(lifespan=lifespan)

    @app.get("/")
    async def live():
        return {}

    @app.post("/v2/models/{name}/infer")
    async def infer(name: str, request: Request):
        body = await request.body()
        inputs, account = json.loads(body)["inputs"], request.headers["x-account-id"]
        async with app.state.session.post(f"/v2/models/{name}/infer", data=body) as response:
            result = await response.json()
        output = result["outputs"][0]
        output["data"] = noise(np.reshape(output["data"], output["shape"])).ravel().tolist()
        event = {"ts": time.time(), "account": account, "input": inputs[0]["data"]}
        producer.send("queries", json.dumps(event).encode(), account.encode())
        return Response(json.dumps(result), media_type="application/json")

    await uvicorn.Server(uvicorn.Config(app, port=port, access_log=False)).serve()


if __name__ == "__main__":
    name, port, *addresses = sys.argv[1:]
    servers = {each.__name__: each for each in (model, pass_through, parse_and_forward, assembled)}
    tune()  # so that the sidecar owes none of its standing to these settings
    uvloop.run(servers[name](int(port), *addresses))
