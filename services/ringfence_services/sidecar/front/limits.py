"""Bounds on the memory that clients can make the sidecar hold."""

import resource
import zlib

from ringfence_schemas.errors import InputError
from ringfence_services.sidecar.front.errors import Rejection
from ringfence_services.sidecar.front.settings import MEBIBYTE, FrontSettings

SMALL_BODY = 64 * 1024  # never refused, or a few large requests could shut everyone out
VALUE_BYTES, ROW_BYTES = 12, 1024  # as parsed and as prepared; a row's event and answer
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def too_large(limit: int) -> Rejection:
    return Rejection(413, f"the request is larger than {limit / MEBIBYTE:g} MiB (--max-body-mb)")


def check_values(count: int, max_body: int) -> None:
    """As many as the largest body holds in FP32. Short numerals would swell far beyond it."""
    if count > max_body // 4:
        raise Rejection(413, f"the request has over {max_body // 4:,} values (--max-body-mb)")


def inflate(body: bytes, encoding: str, limit: int) -> bytes:
    """Undo a Content-Encoding without ever holding much more than `limit` bytes."""
    if encoding.lower() in ("", "identity"):
        return body
    if encoding.lower() not in ("gzip", "x-gzip", "deflate"):
        raise Rejection(415, f"Content-Encoding {encoding} is not supported; use gzip or deflate")
    inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
    try:
        plain = inflater.decompress(body, limit + 1)
    except zlib.error:
        raise InputError(f"the body is not valid {encoding}") from None
    if len(plain) > limit:
        raise too_large(limit)
    if not inflater.eof or inflater.unused_data:
        raise InputError(f"the body is not one whole {encoding} stream")
    return plain


class Memory:
    """The bytes that all open requests hold."""

    def __init__(self, settings: FrontSettings) -> None:
        self.free = int(settings.max_in_flight_mb * MEBIBYTE)


class Share:
    """One request's part of the memory. Bytes count as they arrive, not when they are promised."""

    __slots__ = ("_memory", "held")

    def __init__(self, memory: Memory) -> None:
        self._memory, self.held = memory, 0

    def take(self, size: int, overdraw: bool = False) -> None:
        """What is already in memory may `overdraw`, so that any one request can be served."""
        if self._memory.free < (0 if overdraw else size) and self.held + size > SMALL_BODY:
            raise Rejection(503, "too many large requests are open (--max-in-flight-mb)", 1)
        self._memory.free -= size
        self.held += size

    def release(self) -> None:
        self._memory.free += self.held
        self.held = 0


def allow_open_files(count: int) -> None:
    """The usual soft limit of 1,024 would run out long before `--max-connections`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard) if hard > 0 else count, hard))
