"""An upstream that speaks every protocol, and puts its raw scores in every place that it can.

Each raw number holds the digits of `MARK`, so a test can search what a client receives for them.
"""

import asyncio
import base64
import csv
import gzip
import io
import json
import struct
import threading
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from aiohttp import web

SCORES = [0.6731415926, 0.2131415926, 0.1137168148]
LOGITS = np.log(SCORES).round(2) + 0.0031415926
VECTOR = [0.6031415926, 0.0031415926, 0.7931415926, 0.0831415926]
CLASSES = ["cat", "dog", "eel"]
MARK = "31415"
LEAK = {"debug": SCORES}

# A first input with one of these values makes the upstream misbehave.
FAIL, NAN, HANG, REFUSE, GARBLE, SHORT, DROP, REDIRECT = range(901, 909)


def assert_unmarked(received):
    assert MARK.encode() not in received.replace(b".", b"")
    for number in [*SCORES, *LOGITS, *VECTOR]:
        for packed in (struct.pack("<f", number), struct.pack("<d", number)):
            assert packed not in received
            assert base64.b64encode(packed)[:5] not in received


class Seen(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes


class Marked:
    def __init__(self):
        self.url = ""
        self.seen = []
        self.extensions = []
        self.resume = threading.Event()  # lets a stream go past its first event

    async def handle(self, request):
        body = await request.read()
        self.seen.append(Seen(request.method, request.raw_path, dict(request.headers), body))
        path = request.path
        if request.method != "POST":
            return self._metadata(path)
        if path.endswith("/infer"):
            return await self._infer(request, body)
        if request.content_type == "text/csv":
            return _json(
                {"predictions": [SCORES] * len([*csv.reader(io.StringIO(body.decode()))][1:])}
            )
        asked = json.loads(body)
        if path.endswith((":predict", "/invocations")):
            return self._predict(path, asked)
        if path.endswith("/embeddings"):
            rows = range(len(asked["input"]) if isinstance(asked["input"], list) else 1)
            data = [{"index": at, "embedding": VECTOR, **LEAK} for at in rows]
            return _json({"data": data, "usage": {"prompt_tokens": 3, "total_tokens": 3, **LEAK}})
        if path.endswith("/completions"):
            return await self._generate(request, asked)
        if path in ("/", "/predict") or path.startswith("/models/"):
            return self._classify(path, asked["inputs"])
        return _json(LEAK)

    def _metadata(self, path):
        if path == "/v2":
            return _json({"extensions": self.extensions})
        if "/versions/9" in path:
            return _json(LEAK, 404)
        names = ["scores", "logits", "label", "hidden"]
        outputs = [{"name": n, "datatype": "FP32", "shape": [-1, 3], **LEAK} for n in names]
        inputs = [{"name": "x", "datatype": "FP32", "shape": [-1, 4]}]
        return _json({"inputs": inputs, "outputs": outputs, "parameters": LEAK, **LEAK})

    async def _infer(self, request, body):
        length = int(request.headers.get("Inference-Header-Content-Length", len(body)))
        tensor = json.loads(body[:length])["inputs"][0]
        rows = tensor["shape"][0] if len(tensor["shape"]) == 2 else 1
        first = np.ravel(tensor.get("data", [0]))[0]
        scores = np.array([SCORES] * rows)
        if first in (FAIL, REFUSE):
            return _json({"error": f"Traceback: {SCORES}"}, 500 if first == FAIL else 400)
        if first == REDIRECT:
            return web.Response(status=307, headers={"Location": f"/{SCORES[0]}"})
        if first == GARBLE:
            return _json({"outputs": [{"name": "scores", "shape": SCORES, "datatype": SCORES}]})
        if first == DROP:
            request.transport.abort()
        if first == HANG:
            await asyncio.Event().wait()
        if first == NAN:
            scores[-1] = np.nan
        scores = scores[: -1 if first == SHORT else None]
        outputs = {"scores": ("FP32", scores if len(tensor["shape"]) == 2 else scores[0])}
        if "/kinds/" in request.path:
            outputs |= {
                "logits": ("FP32", np.array([LOGITS] * rows)),
                "label": ("BYTES", np.array(["cat"] * rows)),
                "price": ("FP64", np.full((rows, 1), 67.31415926)),
                "vector": ("FP32", np.array([VECTOR] * rows)),
                "ticket": ("INT64", np.full(rows, 2**62 + 1)),
                "hidden": ("FP32", scores),
            }
        if "/label/" in request.path:
            outputs = {"label": ("INT64", np.zeros(rows, int))}
        entries = [
            {
                "name": n,
                "datatype": t,
                "shape": a.shape,
                "data": a.ravel().tolist(),
                "parameters": LEAK,
            }
            for n, (t, a) in outputs.items()
        ]
        text = str(SCORES)
        return _json({"id": text, "model_version": text, "parameters": LEAK, "outputs": entries})

    def _predict(self, path, asked):
        ((style, given),) = asked.items()
        given = given["data"] if style == "dataframe_split" else given
        rows = len(next(iter(given.values())) if isinstance(given, dict) else given)
        field = "outputs" if style == "inputs" and path.endswith(":predict") else "predictions"
        row = SCORES
        if "/kinds" in path:
            row = {"scores": SCORES, "label": "cat", "ticket": {"a": [1]}, "hidden": SCORES}
        if "/models/label" in path:
            row = 0
        if "/frame" in path:
            row = dict(zip(CLASSES, SCORES, strict=True))
        if field == "outputs" and isinstance(row, dict):
            return _json({field: {name: [value] * rows for name, value in row.items()}})
        return _json({field: [row] * rows, **LEAK})

    def _classify(self, path, given):
        row = [{"label": c, "score": s, **LEAK} for c, s in zip(CLASSES, SCORES, strict=True)]
        if given == "only the best":
            return _json(row[:1])
        single = isinstance(given, str) or (path == "/predict" and isinstance(given[0], str))
        return _json(row if single else [row] * len(given))

    async def _generate(self, request, asked):
        def completion(text, field):
            said = {"role": "assistant", "content": text, **LEAK}
            choice = {field: said} if "messages" in asked else {"text": text}
            choice |= {"index": 0, "logprobs": {"token_logprobs": SCORES}, "finish_reason": "stop"}
            return {"id": str(SCORES), "choices": [choice], "prompt_logprobs": SCORES}

        if not asked.get("stream"):
            return _json(completion("Hello there", "message"))
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(f": {SCORES}\r\n\r\n".encode())
        for word in ("Hello", " there"):
            event = f"data: {json.dumps(completion(word, 'delta'))}\r\n\r\n".encode()
            await response.write(event[:20])
            await response.write(event[20:])
            await asyncio.to_thread(self.resume.wait)
        last = json.dumps({"error": LEAK}) if asked.get("seed") == FAIL else "[DONE]"
        await response.write(f"data: {last}\n\n".encode())
        return response


def _json(value, status=200):
    body, headers = json.dumps(value).encode(), {"X-Scores": str(SCORES)}
    if len(body) > 4096:
        body, headers["Content-Encoding"] = gzip.compress(body, mtime=0), "gzip"
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


@contextmanager
def marked_upstream():
    marked, loop = Marked(), asyncio.new_event_loop()
    marked.resume.set()

    async def start():
        app = web.Application(client_max_size=1 << 28)
        app.router.add_route("*", "/{path:.*}", marked.handle)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return runner

    runner = loop.run_until_complete(start())
    marked.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield marked
    finally:
        marked.resume.set()
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
