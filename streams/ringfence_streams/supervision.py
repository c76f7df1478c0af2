"""Keeps an agent's process running, and knows whether it is getting anywhere."""

import asyncio
import logging
import math
import os
import shutil
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

import msgspec

from ringfence_streams.settings import KafkaSettings, WorkerSettings

REPORT_SECONDS = 0.5
STOP_SECONDS = 25
RESTART_SECONDS = 5  # least time between starts
CRASHES = 5  # within the time that makes a stall
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # sums add up alike on replay

log = logging.getLogger(__name__)


class Job(msgspec.Struct):
    agent: Literal["coordinator", "monitor"]
    kafka: KafkaSettings
    worker: WorkerSettings
    folder: str


class Report(msgspec.Struct):
    partitions: int = 0
    lag: int | None = None  # None while Kafka is out of reach
    counts: dict[str, int] = {}


class Pulse:
    """An agent is well while it has nothing to do, cannot reach Kafka, or gets on with its work."""

    def __init__(self, now: float) -> None:
        self.report, self.totals, self.well_at = Report(), Counter[str](), now

    def hear(self, report: Report, now: float) -> None:
        gained = Counter(report.counts) - Counter(self.report.counts)
        self.totals += gained
        if not report.lag or gained:
            self.well_at = now
        self.report = report


class Supervisor:
    def __init__(self, job: Job, command: Sequence[str]) -> None:
        """`command` runs `agents.process.main`."""
        self.job, self._command = job, command
        self.pulse = Pulse(time.monotonic())
        self.restarts = 0
        self._ended_at = deque([-math.inf] * CRASHES, CRASHES)

    @property
    def stalled(self) -> bool:
        since = time.monotonic() - self.job.worker.stall_seconds
        return self.pulse.well_at < since or self._ended_at[0] > since

    async def run(self) -> None:
        """Until cancelled, which gives the agent time for a last checkpoint."""
        while True:
            began = time.monotonic()
            shutil.rmtree(self.job.folder, ignore_errors=True)  # it may have missed an erasure
            await self._run_once()
            self.restarts += 1
            self._ended_at.append(time.monotonic())
            self.pulse.report = Report()
            await asyncio.sleep(began + RESTART_SECONDS - time.monotonic())

    async def _run_once(self) -> None:
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *self._command,
            self.job.agent,  # only for `ps`
            stdin=pipe,
            stdout=pipe,
            env=os.environ | ONE_THREAD,
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(msgspec.json.encode(self.job) + b"\n")  # no password in `ps`
            await self._listen(process.stdout)
        except asyncio.CancelledError:
            with suppress(ProcessLookupError, TimeoutError):
                process.terminate()
                await asyncio.wait_for(process.wait(), STOP_SECONDS)
            raise
        finally:
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()

    async def _listen(self, reports: asyncio.StreamReader) -> None:
        began, patience = time.monotonic(), 2 * self.job.worker.stall_seconds
        while time.monotonic() - max(began, self.pulse.well_at) < patience:
            with suppress(TimeoutError):
                if not (line := await asyncio.wait_for(reports.readline(), patience / 4)):
                    log.warning("the %s has ended, and will be started again", self.job.agent)
                    return
                self.pulse.hear(msgspec.json.decode(line, type=Report), time.monotonic())
        log.error("the %s has stalled, and will be started again", self.job.agent)
