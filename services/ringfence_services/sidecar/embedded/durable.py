"""An engine that outlives its process: a snapshot, and a log of the batches since."""

import logging
from collections.abc import Iterator
from pathlib import Path

from ringfence.engine import Engine
from ringfence.salvage import defuse, harmless
from ringfence.step import Step
from ringfence_schemas.events import Batch
from ringfence_services.sidecar.frames import FrameLog, read_frames, replace_file

LEAST_LOG_BYTES = 16 * 2**20

log = logging.getLogger(__name__)


class DurableEngine:
    """Exhaust `recover` before the first `handle`."""

    def __init__(self, folder: Path) -> None:
        self._snapshot, self._log_path = folder / "snapshot", folder / "batches.log"
        self._restore()
        self._log: FrameLog

    def recover(self) -> Iterator[Step]:
        """The steps since the snapshot, exactly as they were taken."""
        end, taken = 0, list[list[Batch]]()
        for payload, end in read_frames(self._log_path):  # noqa: B007
            batch = Batch.from_bytes(payload)
            if batch.events[-1].seq > self.engine.coordinator.settled.get(batch.origin, 0):
                try:
                    step = self.engine.handle(batches := [batch])
                except MemoryError:
                    raise
                except Exception:  # it ended the last boot, and would end every other
                    log.exception("a batch breaks the core; it is charged, but not studied")
                    batches = self._salvage(batch, taken)
                    step = self.engine.handle(batches)
                taken.append(batches)
                yield step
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

    def _restore(self) -> None:
        stored = self._snapshot.read_bytes() if self._snapshot.exists() else b""
        self.engine = Engine.restore(stored) if stored else Engine()
        self._snapshot_bytes = len(stored)

    def _salvage(self, batch: Batch, taken: list[list[Batch]]) -> list[Batch]:
        """Go back to before `batch`, and return what the core can take of it."""
        self._restore()
        for batches in taken:
            self.engine.handle(batches)
        before, now = self.engine.snapshot(), self.engine.coordinator.now
        kept = harmless(
            range(len(batch.events)),
            lambda kept: Engine.restore(before).handle(defuse([batch], kept, now)),
        )
        return defuse([batch], kept, now)
