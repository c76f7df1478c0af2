"""An engine that outlives its process: a snapshot, and a log of the batches since."""

from collections.abc import Iterator
from pathlib import Path

from ringfence.engine import Engine
from ringfence.step import Step
from ringfence_schemas.events import Batch
from ringfence_services.sidecar.frames import FrameLog, read_frames, replace_file

LEAST_LOG_BYTES = 16 * 2**20


class DurableEngine:
    """Exhaust `recover` before the first `handle`."""

    def __init__(self, folder: Path) -> None:
        self._snapshot, self._log_path = folder / "snapshot", folder / "batches.log"
        stored = self._snapshot.read_bytes() if self._snapshot.exists() else b""
        self.engine = Engine.restore(stored) if stored else Engine()
        self._snapshot_bytes = len(stored)
        self._log: FrameLog

    def recover(self) -> Iterator[Step]:
        """The steps since the snapshot, exactly as they were taken."""
        end = 0
        for payload, end in read_frames(self._log_path):  # noqa: B007
            batch = Batch.from_bytes(payload)
            if batch.events[-1].seq > self.engine.coordinator.settled.get(batch.origin, 0):
                yield self.engine.handle([batch])
        self._log = FrameLog(self._log_path, end)

    def store(self, batch: Batch) -> None:
        """Call before handling a batch, so that no lease is granted before it is durable."""
        self._log.append(batch.to_bytes())
        self._log.sync()

    @property
    def due_for_snapshot(self) -> bool:
        return self._log.size > max(LEAST_LOG_BYTES, self._snapshot_bytes)

    def snapshot(self) -> None:
        """Call once the history holds every step so far: they cannot be replayed afterwards."""
        stored = self.engine.snapshot()
        replace_file(self._snapshot, stored)
        self._snapshot_bytes = len(stored)
        emptied = FrameLog(self._log_path)
        self._log.close()
        self._log = emptied
