"""Inputs and requests that the front's tests share."""

import itertools
import json
import socket
import time
from urllib.parse import urlsplit

import numpy as np
import requests

WORDS = "the a cat dog sat ran on under red blue mat hill fast slow very not".split()  # noqa: SIM905
_random = np.random.default_rng(0)
_numbers = itertools.count()


def rows(count):
    """Ordinary inputs that no test has sent yet."""
    return _random.normal(size=(count, 4)).round(3)


def texts(count):
    return [" ".join(_random.choice(WORDS, 12)) for _ in range(count)]


def account():
    return {"X-Account-Id": f"account-{next(_numbers)}"}


def infer_body(array=None, **tensor):
    array = rows(1) if array is None else np.asarray(array)
    usual = {"name": "x", "datatype": "FP32", "shape": array.shape, "data": array.ravel().tolist()}
    return {"inputs": [usual | tensor]}


def post(url, body, headers=None):
    """As a new account, unless `headers` name one. A header given as None is left out."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"Content-Type": "application/json", **account(), **(headers or {})}
    return requests.post(url, data, headers=headers, timeout=120, allow_redirects=False)


def everything_in(response):
    headers = {k: v for k, v in response.headers.items() if k != "Ringfence-Request-Id"}
    return repr(headers).encode() + response.content


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


def recorded(sidecar, response, *columns):
    """What the history holds about a request."""
    asked = {
        "query": f"SELECT {', '.join(columns)} FROM raw_requests WHERE id = {{id:String}}",
        "params": {"id": response.headers["Ringfence-Request-Id"]},
    }
    token = {"Authorization": f"Bearer {sidecar.token}"}

    def found():
        answer = requests.post(f"{sidecar.admin_url}/api/sql", json=asked, headers=token)
        assert answer.ok, answer.text
        return answer.json()["rows"]

    return until(found)[0]


def rows_charged(sidecar):
    lines = requests.get(f"{sidecar.admin_url}/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("ringfence_rows_total"))
