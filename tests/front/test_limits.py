import gzip
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from ringfence_services.launch import launch_sidecar
from ringfence_services.sidecar.front.protocols.v2_wire import HEAD_LENGTH
from tests.front import marked
from tests.front.callers import connect, infer_body, post, rows, rows_charged, until

MEBIBYTE = 1 << 20
BYTES_HEAD = b"""{"inputs": [{"name": "x", "datatype": "UINT8", "shape": [1, 300000],
    "parameters": {"binary_data_size": 300000}}]}"""
CONFIG = """
max-body-mb = 1
max-in-flight-mb = 1.5
max-rows = 1000
max-connections = 20
client-timeout = 3
upstream-timeout = 3
[models.plain]
[models.dead]
upstream = "http://127.0.0.1:{port}"
"""


@pytest.fixture(scope="module")
def tight(tmp_path_factory, profiles, upstream):
    folder = tmp_path_factory.mktemp("limits")
    flags = ["--config", folder / "config.toml", "--upstream", upstream.url]
    flags += ["--reference", profiles / "numbers.profile"]
    with socket.socket() as dead:  # held, or another server could be given its port
        dead.bind(("127.0.0.1", 0))
        (folder / "config.toml").write_text(CONFIG.format(port=dead.getsockname()[1]))
        with launch_sidecar(folder / "data", *flags) as up:
            yield up
            assert "Traceback" not in up.log


@pytest.fixture
def url(tight):
    url = f"{tight.url}/v2/models/plain/infer"
    yield url
    until(lambda: post(url, json.dumps(infer_body()).encode().ljust(MEBIBYTE)).ok)


def head(*lines):
    start = ["POST /v2/models/plain/infer HTTP/1.1", "Host: h", "X-Account-Id: slow"]
    return "\r\n".join([*start, *lines, "", ""]).encode()


def received(connection):
    with suppress(ConnectionError):
        return connection.recv(65_536)
    return b""


def test_an_oversized_body_is_refused_before_it_is_sent(url):
    with connect(url) as connection:
        connection.sendall(head("Content-Length: 99999999999", "Expect: 100-continue"))
        assert received(connection).startswith(b"HTTP/1.1 413")


def test_a_client_that_waits_for_leave_gets_it(url):
    body = json.dumps(infer_body()).encode()
    with connect(url) as connection:
        connection.sendall(head(f"Content-Length: {len(body)}", "Expect: 100-continue"))
        assert received(connection).startswith(b"HTTP/1.1 100")
        connection.sendall(body)
        assert received(connection).startswith(b"HTTP/1.1 200")


def test_an_oversized_chunked_body_is_refused(url):
    with connect(url) as connection:
        chunk = b"10000\r\n" + b" " * 0x10000 + b"\r\n"
        connection.sendall(head("Transfer-Encoding: chunked") + chunk * 17)
        assert received(connection).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (gzip.compress(b" " * 20 * MEBIBYTE), {"Content-Encoding": "gzip"}, 413, "max-body-mb"),
        (gzip.compress(b"{}")[:-4], {"Content-Encoding": "gzip"}, 400, "whole"),
        (b"{}", {"Content-Encoding": "gzip"}, 400, "not valid gzip"),
        (b"{}", {"Content-Encoding": "br"}, 415, "br"),
        (b'{"inputs": [{"data": ' + b"[" * 200_000, {}, 400, "nested too deeply"),
        (b'{"inputs": [{"data": [NaN, ' + b"[" * 200_000, {}, 400, "nested too deeply"),
        (infer_body(data=json.loads("[" * 99 + "1" + "]" * 99)), {}, 400, "dimensions"),
        (infer_body(shape=[2**62] * 8), {}, 400, "do not fill"),
        (infer_body(rows(1001)), {}, 413, "max-rows"),
        (infer_body(shape=[1, 300_000], data=[0] * 300_000), {}, 413, "262,144 values"),
        (BYTES_HEAD + bytes(300_000), {HEAD_LENGTH: str(len(BYTES_HEAD))}, 413, "262,144 values"),
        (infer_body(), {"X-Account-Id": "a" * 5000}, 400, "longer than"),
        (infer_body(), {"X-Account-Id": "a" * 20_000}, 400, "longer than"),
        (infer_body(), {f"H{number}": "a" for number in range(200)}, 431, "headers"),
        (infer_body(), {HEAD_LENGTH: "-1"}, 400, "Inference-Header"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_quick_clear_refusal(url, seen, body, headers, status, cause):
    response = post(url, body, headers)
    assert (response.status_code, seen) == (status, [])
    assert cause in response.json()["error"]
    assert response.headers["Ringfence-Request-Id"]


def test_slow_clients_are_let_go_and_hold_only_their_share(url):
    with connect(url) as slow_head, connect(url) as first, connect(url) as second:
        slow_head.sendall(head()[:30])
        for connection in (first, second):
            connection.sendall(head(f"Content-Length: {MEBIBYTE}") + b" " * (MEBIBYTE - 1))
        assert post(url, infer_body()).ok
        assert {received(first)[9:12], received(second)[9:12]} == {b"408", b"503"}
        assert received(slow_head).startswith(b"HTTP/1.1 408")


def test_parsed_rows_count_as_memory_until_they_are_answered(url, seen):
    hanging = infer_body([[marked.HANG, 0, 0, 0]] * 1000)
    with ThreadPoolExecutor() as threads:
        slow = [threads.submit(post, url, hanging) for _ in range(2)]
        until(lambda: len(seen) == 2)
        large, small = post(url, infer_body(rows(1000))), post(url, infer_body())
    assert [each.result().status_code for each in slow] == [504, 504]
    assert (large.status_code, small.status_code) == (503, 200)
    assert "max-in-flight-mb" in large.json()["error"]


def test_an_endless_head_is_cut_off(url):
    with connect(url) as connection:
        connection.sendall(head("H: " + "a" * MEBIBYTE)[:-4])
        assert received(connection).startswith(b"HTTP/1.1 431")


def test_silent_connections_cannot_lock_others_out(url):
    with ExitStack() as stack:
        silent = [stack.enter_context(connect(url)) for _ in range(40)]
        until(lambda: post(url, infer_body()).ok)
        assert received(silent[0]) == b""


def test_a_slow_or_dead_upstream_costs_nothing(tight, url):
    before = rows_charged(tight)
    slow = post(url, infer_body([[marked.HANG, 0, 0, 0]]))
    dead = post(url.replace("plain", "dead"), infer_body())
    assert (slow.status_code, dead.status_code, rows_charged(tight)) == (504, 502, before)
    assert "cannot reach the upstream" in dead.json()["error"]
