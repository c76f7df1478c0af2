"""Runs the two agents as child processes, beside the history writer and the admin port."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack, suppress
from itertools import count
from pathlib import Path
from typing import NoReturn

import msgspec
from aiohttp import web

from ringfence_schemas.errors import InputError
from ringfence_services.history.store import History
from ringfence_services.sidecar.frames import lock
from ringfence_services.watch import Watch
from ringfence_services.worker.health import Health
from ringfence_services.worker.scribe import Scribe
from ringfence_services.worker.settings import USUAL_PORTS, Config, LocalSettings
from ringfence_streams import admin
from ringfence_streams.clients import hush, persist
from ringfence_streams.records import feed_history
from ringfence_streams.supervision import Job, Supervisor
from ringfence_streams.topics import Topics


async def run(config: Config) -> None:
    hush()
    config.kafka.client_options()
    scribe = Scribe(History.server(config.clickhouse)) if config.clickhouse.clickhouse else None
    health, folder = Health(scribe), _own_folder(Path(config.local.data_dir))
    async with AsyncExitStack() as stack:
        runner = web.AppRunner(health.application(), access_log=None)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        url = await _listen(runner, config.local)
        watch = Watch(stack, _work(config, folder, health, scribe))
        print(json.dumps({"admin_url": url}), flush=True)
        await watch.until(asyncio.Event().wait())


async def _listen(runner: web.AppRunner, local: LocalSettings) -> str:
    for port in USUAL_PORTS if local.admin_port is None else [local.admin_port]:
        site = web.TCPSite(runner, local.admin_host, port)
        try:
            await site.start()
        except OSError as error:
            problem = f"cannot listen on {local.admin_host}:{port}: {error.strerror}"
        else:
            return site.name
    raise InputError(problem)


async def _work(config: Config, folder: Path, health: Health, scribe: Scribe | None) -> None:
    if scribe:
        await scribe.check()
    partitions = await persist(lambda: asyncio.to_thread(_prepare_topics, config))
    kafka, worker = config.kafka, msgspec.structs.replace(config.worker, partitions=partitions)
    command = [
        sys.executable,
        "-P",
        "-m",
        "ringfence_services.worker.agent",
        config.local.log_level,
    ]
    health.supervisors = [
        Supervisor(Job("coordinator", kafka, worker, str(folder / "coordinator")), command),
        Supervisor(Job("monitor", kafka, worker, str(folder / "monitor")), command),
    ]
    async with asyncio.TaskGroup() as tasks:
        for supervisor in health.supervisors:
            tasks.create_task(supervisor.run())
        tasks.create_task(persist(lambda: _trim(config)))
        if scribe:
            tasks.create_task(scribe.watch())
            tasks.create_task(persist(lambda: feed_history(kafka, worker, scribe.write)))


def _prepare_topics(config: Config) -> int:
    names = Topics(config.kafka.kafka_prefix).layouts
    admin.create_topics(config.kafka, names, config.worker.partitions)
    return admin.check_topics(config.kafka)


async def _trim(config: Config) -> NoReturn:
    while True:
        await asyncio.sleep(max(5, config.worker.checkpoint_seconds))
        await asyncio.to_thread(
            admin.trim_topics,
            config.kafka,
            config.worker.replay_hours,
            bool(config.clickhouse.clickhouse),
        )


def _own_folder(data_dir: Path) -> Path:
    """Workers on one machine may be given the same data directory."""
    for number in count():
        with suppress(InputError):
            lock(folder := data_dir / f"worker-{number}", patience=0)
            break
    return folder
