"""HTTP/1.1 as clients really speak it, against a handler that echoes."""

import asyncio
import random
import re
from contextlib import asynccontextmanager, suppress

import pytest
import uvloop

from ringfence_services.sidecar.front.backend import Reply
from ringfence_services.sidecar.front.connections import listen
from ringfence_services.sidecar.front.limits import Memory
from ringfence_services.sidecar.front.settings import FrontSettings

POST = b"POST / HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi"
LAST = b"POST / HTTP/1.1\r\nConnection: close\r\nContent-Length: 3\r\n\r\nbye"
CHUNKED = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\n"
UPGRADE = POST.replace(b"\r\n", b"\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n", 1)


async def echo(request):
    async def pieces():
        yield b"a"
        yield b"b"

    if request.rejection:
        return Reply(b"", [], request.rejection.status)
    if request.target == "/stream":
        return Reply(pieces(), [])
    return Reply(b"<%s%s>" % (request.take_body(), request.headers.get("Late", "").encode()), [])


@asynccontextmanager
async def serving(handler=echo, **options):
    """Yields a function that connects. All memory must have been given back at the end."""
    settings = FrontSettings(port=0, **options)
    memory = Memory(settings)
    free = memory.free
    async with listen(handler, settings, memory) as url:
        yield lambda: asyncio.open_connection("127.0.0.1", int(url.rpartition(":")[2]))
    assert memory.free == free


def talk(*pieces):
    async def main():
        async with serving() as connect:
            reader, writer = await connect()
            for piece in pieces:
                writer.write(piece)
                await asyncio.sleep(0.001)
            received = await reader.read()
            writer.close()
            return received

    return uvloop.run(main())


@pytest.mark.parametrize("first", [POST, CHUNKED + b"\r\n", CHUNKED + b"Late: x\r\n\r\n", UPGRADE])
@pytest.mark.parametrize("step", [1, 10_000])
def test_pipelined_requests_are_answered_in_order_however_they_are_cut(first, step):
    sent = first * 2 + LAST
    received = talk(*(sent[at : at + step] for at in range(0, len(sent), step)))
    assert re.findall(rb"<(.*?)>", received) == [b"hi", b"hi", b"bye"]


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01 a TLS greeting", 400),
        (POST.replace(b"\r\n", b"\r\nTransfer-Encoding: chunked\r\n", 1), 400),
        (POST.replace(b"\r\n", b"\r\nContent-Length: 1\r\n", 1), 400),
        (POST.replace(b"\r\n", b"\r\nA: b\nC: d\r\n", 1), 400),
        (b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n", 414),
        (b"CONNECT h:1 HTTP/1.1\r\n\r\n", 405),
    ],
)
def test_nothing_is_read_after_a_doubtful_request(sent, status):
    assert re.findall(rb"HTTP/1.1 (\d+)", talk(sent + LAST)) == [b"%d" % status]


def test_a_stream_is_framed_as_the_client_can_read_it():
    assert b"\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\nHTTP" in talk(
        b"GET /stream HTTP/1.1\r\n\r\n" + LAST
    )
    assert talk(b"GET /stream HTTP/1.0\r\n\r\n").endswith(b"close\r\n\r\nab")
    assert talk(b"HEAD / HTTP/1.0\r\n\r\n").endswith(b"Content-Length: 2\r\n\r\n")


def test_a_client_that_never_reads_is_dropped():
    async def main():
        dropped = asyncio.Event()

        async def endless():
            try:
                while True:
                    yield b"x" * 65_536
            finally:
                dropped.set()

        async def handler(request):
            return Reply(endless())

        async with serving(handler, client_timeout=0.1) as connect:
            _, writer = await connect()
            writer.write(POST)
            await dropped.wait()
            writer.close()
        return dropped.is_set()

    assert uvloop.run(asyncio.wait_for(main(), 60))


def test_a_stop_lets_open_requests_finish():
    async def main():
        started = asyncio.Event()

        async def slow(request):
            started.set()
            await asyncio.sleep(0.2)
            return Reply(b"done")

        async with serving(slow, drain_timeout=60) as connect:
            (idle, _idle), (busy, writer) = await connect(), await connect()
            writer.write(POST)
            await started.wait()
        return await idle.read(), await busy.read()

    idle, busy = uvloop.run(main())
    assert idle == b""
    assert b"Connection: close" in busy
    assert busy.endswith(b"done")


def test_mangled_requests_leak_no_memory_and_raise_nothing():
    async def main():
        chance, raised = random.Random(0), []
        asyncio.get_running_loop().set_exception_handler(lambda _, context: raised.append(context))
        async with serving() as connect:
            for _ in range(500):
                sent = bytearray(b"".join(chance.choices([POST, CHUNKED + b"\r\n", UPGRADE], k=3)))
                sent[chance.randrange(len(sent))] = chance.choice(b"\r\n :09\xff")
                _, writer = await connect()
                writer.write(sent[: chance.randrange(len(sent) * 2)])
                await asyncio.sleep(0)
                writer.close()
                with suppress(ConnectionError):
                    await writer.wait_closed()
        return raised

    assert uvloop.run(main()) == []
