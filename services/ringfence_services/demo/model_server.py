"""A small Open Inference Protocol V2 server around a Python function."""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
import numpy as np
from aiohttp import web

from ringfence_services.audit.tensors import Tensor

_DATATYPES = {"f": "FP64", "i": "INT64", "u": "INT64", "b": "BOOL"}


class _Request(msgspec.Struct):
    inputs: list[Tensor]


@contextmanager
def model_server(
    predict: Callable[[np.ndarray], np.ndarray], output: str = "probabilities"
) -> Iterator[str]:
    """Serve `predict` under any model name from a thread, and yield the base URL.

    `predict` gets one matrix, in which several input tensors stand side by side.
    """

    async def infer(request: web.Request) -> web.Response:
        try:
            tensors = msgspec.json.decode(await request.read(), type=_Request).inputs
            result = predict(np.hstack([tensor.array(tensor.shape[0]) for tensor in tensors]))
        except (ValueError, TypeError, IndexError) as error:
            return web.json_response({"error": str(error)}, status=400)
        datatype = _DATATYPES.get(result.dtype.kind, "BYTES")
        tensor = Tensor(output, datatype, list(result.shape), result.ravel().tolist())
        body = {"model_name": request.match_info["model"], "outputs": [tensor]}
        return web.json_response(body=msgspec.json.encode(body))

    async def ready(request: web.Request) -> web.Response:
        return web.Response()

    app = web.Application(client_max_size=1 << 28)
    app.router.add_post("/v2/models/{model}/infer", infer)
    app.router.add_get("/v2/models/{model}/ready", ready)
    app.router.add_get("/v2/health/{probe}", ready)
    loop = asyncio.new_event_loop()
    runner = web.AppRunner(app, access_log=None)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.run_until_complete(runner.cleanup())
        loop.close()
