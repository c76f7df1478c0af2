"""Files that survive a crash: append-only logs of checked frames, and whole-file replacement."""

import fcntl
import logging
import os
import struct
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

from ringfence_schemas.errors import InputError

_HEADER = struct.Struct("<QI")  # length, CRC-32

log = logging.getLogger(__name__)


class FrameLog:
    """An append reaches the kernel at once, so it outlives the process; `sync` outlives power."""

    def __init__(self, path: Path, size: int = 0) -> None:
        """Whatever the file holds past `size` is cut off."""
        self.path, self.size = path, size
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
        os.ftruncate(self._file, size)
        self._listed = False  # whether its name has reached the disk

    def append(self, payload: bytes) -> None:
        """On `OSError`, as from a full disk, nothing was appended and the log stays usable."""
        rest, offset = memoryview(frame(payload)), self.size
        while rest:
            written = os.pwrite(self._file, rest, offset)
            rest, offset = rest[written:], offset + written
        self.size = offset

    def sync(self) -> None:
        os.fsync(self._file)
        if not self._listed:
            _sync_folder(self.path.parent)
            self._listed = True

    def close(self) -> None:
        os.close(self._file)


def frame(payload: bytes) -> bytes:
    return _HEADER.pack(len(payload), zlib.crc32(payload)) + payload


def read_frames(path: Path, offset: int = 0) -> Iterator[tuple[bytes, int]]:
    """Each payload and the offset after it, up to the end or to a write that a crash cut short."""
    if not path.exists():
        return
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(offset)
        while len(header := file.read(_HEADER.size)) == _HEADER.size:
            length, checksum = _HEADER.unpack(header)
            payload = file.read(min(length, size))
            if not payload or zlib.crc32(payload) != checksum:
                log.warning("%s ends with an incomplete write, which is ignored", path)
                return
            yield payload, file.tell()


def replace_file(path: Path, data: bytes) -> None:
    """A crash leaves the old content or the new, readable by the owner alone."""
    draft = path.with_name(path.name + ".new")
    with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    _sync_folder(path.parent)


def lock(folder: Path, patience: float) -> int:
    """Own `folder` until the returned descriptor is closed or the process ends."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    file = os.open(folder / "lock", os.O_WRONLY | os.O_CREAT, 0o600)
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                os.close(file)
                raise InputError(
                    f"another sidecar is using {folder}: give each its own --data-dir"
                ) from None
            time.sleep(0.05)
        else:
            return file


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
