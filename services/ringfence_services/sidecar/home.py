"""The sidecar's data directory: its identity, its secrets, and its copy of the ledger."""

import asyncio
import secrets
from pathlib import Path

from ringfence.keys import Key
from ringfence.policy.mirror import Mirror
from ringfence_schemas import codec
from ringfence_schemas.updates import Update
from ringfence_services.sidecar.frames import FrameLog, frame, lock, read_frames, replace_file

IDENTITY, IDENTITY_VERSION = "identity", 1
LEAST_COMPACTION_BYTES = 4 * 2**20


class Home:
    """Opening it counts a new boot, which is what ties a lease to one run of one replica."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        lock(folder, patience=3)
        path = folder / IDENTITY
        self.origin, self.boot = secrets.token_hex(6), 0
        if path.exists():
            stored = codec.unpack(IDENTITY, IDENTITY_VERSION, path.read_bytes(), tuple[str, int])
            self.origin, self.boot = stored
        self.boot += 1
        replace_file(path, codec.pack(IDENTITY, IDENTITY_VERSION, (self.origin, self.boot)))


def read_key(folder: Path, key_file: str) -> Key:
    secret = Path(key_file).read_bytes() if key_file else read_secret(folder / "key").encode()
    return Key(secret.strip())


def read_secret(path: Path) -> str:
    """Made on first use."""
    if not path.exists():
        replace_file(path, secrets.token_hex(32).encode())
    return path.read_text().strip()


class SavedMirror:
    """Lets a replica that restarts while the ledger is out of reach still know who spent what."""

    def __init__(self, path: Path, mirror: Mirror) -> None:
        self._path, self._mirror = path, mirror
        self._whole, end = True, 0
        for payload, end in read_frames(path):  # noqa: B007
            mirror.load(update := Update.from_bytes(payload))
            self._whole &= not update.erased
        self._log = FrameLog(path, end)
        self._compact_size = end
        self._meanwhile: list[Update] | None = None  # while the file is written afresh

    @property
    def untidy(self) -> bool:
        """Whether the file has missed an update, or grown long enough to write afresh."""
        return not self._whole or self._log.size > 3 * self._compact_size + LEAST_COMPACTION_BYTES

    def append(self, update: Update) -> None:
        if self._meanwhile is not None:
            self._meanwhile.append(update)
        try:
            if self._whole:
                self._log.append(update.to_bytes())
        except OSError:
            self._whole = False
        self._whole &= not update.erased  # earlier updates name the erased accounts

    async def sync(self) -> None:
        """One call at a time. Updates may be appended meanwhile."""
        if not self.untidy:
            await asyncio.to_thread(self._log.sync)
            return
        everything = frame(self._mirror.as_update().to_bytes())
        self._whole, self._meanwhile = False, (meanwhile := list[Update]())
        try:
            await asyncio.to_thread(replace_file, self._path, everything)
        finally:
            self._meanwhile = None
        rewritten = FrameLog(self._path, len(everything))
        self._log.close()
        self._log, self._compact_size, self._whole = rewritten, len(everything), True
        for update in meanwhile:
            self.append(update)
