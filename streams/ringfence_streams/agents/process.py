"""Runs one Faust app in a process of its own, under the worker that started it."""

import asyncio
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import NoReturn

import msgspec
import uvloop

from ringfence.process import tune
from ringfence_streams.agents.app import App
from ringfence_streams.agents.coordinating import Coordinating
from ringfence_streams.agents.heap import keep_trimming
from ringfence_streams.agents.monitoring import Monitoring
from ringfence_streams.agents.role import Role
from ringfence_streams.agents.table import Store
from ringfence_streams.clients import OUTAGES, hush
from ringfence_streams.supervision import REPORT_SECONDS, Job, Report

LEAVE_SECONDS = 3
ANSWER_SECONDS = 2  # after which Kafka counts as out of reach

log = logging.getLogger(__name__)


def main() -> None:
    """Reads a `Job` from stdin, and writes a `Report` a line to stdout."""
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Job)
    hush(App.__module__, Store.__module__)  # Faust logs under its subclasses' modules
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    uvloop.run(_run(job))


def _die_with_parent() -> None:
    sys.stdin.buffer.read()
    os._exit(1)


async def _run(job: Job) -> NoReturn:
    app = App(job)
    role = Coordinating(app) if job.agent == "coordinator" else Monitoring(app)
    tune()
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)

    async def finish() -> None:
        await stop.wait()
        await role.finish()

    async def fail() -> None:
        raise await role.failures.get()

    jobs = [asyncio.create_task(task) for task in (_serve(role), finish(), fail())]
    done, _ = await asyncio.wait(jobs, return_when=asyncio.FIRST_COMPLETED)
    task = done.pop()
    error = asyncio.CancelledError() if task.cancelled() else task.exception()
    if error:
        trace = None if isinstance(error, OUTAGES) else error
        log.error("the %s stops: %r", job.agent, error, exc_info=trace)
    logging.disable()
    await asyncio.wait([asyncio.ensure_future(app.leave())], timeout=LEAVE_SECONDS)
    os._exit(bool(error))  # Faust's own shutdown can wait for ever on a broker that is away


async def _serve(role: Role) -> None:
    while not await _connect(role):
        await _report(Report())
    await role.app.sender.start()
    await asyncio.gather(role.app.run(), role.tend(), _watch(role), keep_trimming())


async def _connect(role: Role) -> bool:
    with suppress(*OUTAGES):
        await role.reader.consumer.start()
        return True
    return False


async def _watch(role: Role) -> None:
    while True:
        lag = None
        with suppress(*OUTAGES):
            lag = await asyncio.wait_for(role.lag(), ANSWER_SECONDS)
        await _report(Report(len(role.shares), lag, role.counts))


async def _report(report: Report) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
    sys.stdout.buffer.flush()
    await asyncio.sleep(REPORT_SECONDS)
