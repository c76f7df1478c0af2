"""The HTTP client, against servers that frame and drop their responses in every way."""

import asyncio

import pytest
import uvloop

from ringfence_services.sidecar.front.errors import UpstreamError
from ringfence_services.sidecar.front.upstream import Upstream

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
LARGE = b"x" * 5_000_000
CLOSE = b"<close>"


def exchange(*responses, count=1, login=""):
    """The bodies of `count` requests, what the server saw, and how many connections it took."""
    script, heads, connections = list(responses), [], []

    async def serve(reader, writer):
        connections.append(writer)
        while script and not writer.is_closing():
            try:
                heads.append(await reader.readuntil(b"\r\n\r\n"))
            except asyncio.IncompleteReadError, ConnectionError:
                break
            response = script.pop(0)
            writer.write(response.removesuffix(CLOSE))
            if response.endswith(CLOSE):
                writer.close()

    async def main():
        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            port = server.sockets[0].getsockname()[1]
            upstream = Upstream(f"http://{login}127.0.0.1:{port}/base/", 60)
            try:
                sent = [("Authorization", "Bearer k")]
                return [
                    await (await upstream.request("POST", "/x", sent, b"")).read()
                    for _ in range(count)
                ]
            finally:
                upstream.close()
                for writer in connections:
                    writer.close()

    return uvloop.run(main()), heads, len(connections)


@pytest.mark.parametrize(
    ("response", "body", "connections"),
    [
        (OK, b"ok", 1),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, b"ok", 1),
        (
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n",
            b"ok",
            1,
        ),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 5000000\r\n\r\n" + LARGE, LARGE, 1),
        (b"HTTP/1.0 200 OK\r\n\r\nok" + CLOSE, b"ok", 2),
        (OK + CLOSE, b"ok", 2),
        (OK + OK.replace(b"ok", b"no"), b"ok", 2),
    ],
    ids=["length", "continue", "chunked", "large", "until close", "then close", "one too many"],
)
def test_framing_and_reuse(response, body, connections):
    assert exchange(response, response, count=2)[::2] == ([body, body], connections)


def test_a_request_that_meets_a_closing_connection_is_sent_again():
    assert exchange(OK, CLOSE, OK, count=2)[::2] == ([b"ok", b"ok"], 2)


@pytest.mark.parametrize("response", [CLOSE, OK[:-1] + CLOSE, b"SSH-2.0\r\n", OK[:20] + CLOSE])
def test_a_broken_response_is_a_fault(response):
    with pytest.raises(UpstreamError):
        exchange(response)


def test_the_urls_path_and_login_are_used():
    (head,) = exchange(OK, login="me:p%40ss@")[1]
    assert head.startswith(b"POST /base/x HTTP/1.1\r\nHost: 127.0.0.1:")
    assert b"Authorization: Basic bWU6cEBzcw==" in head
    assert b"Bearer" not in head
