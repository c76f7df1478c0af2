"""Puts a sidecar together, runs it until it is told to stop, and stops it cleanly."""

import asyncio
import json
import logging
from collections.abc import Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from ringfence.keys import Key
from ringfence.privacy.mechanism import Mechanism
from ringfence.privacy.outputs import parse_output
from ringfence.process import tune
from ringfence.protection import ProtectedModel
from ringfence_schemas.errors import InputError
from ringfence_schemas.link import Link
from ringfence_services.files.reference import load_profile
from ringfence_services.sidecar.admin import Admin, Sql
from ringfence_services.sidecar.capture import Capture
from ringfence_services.sidecar.embedded.link import EmbeddedLink
from ringfence_services.sidecar.frames import replace_file
from ringfence_services.sidecar.front.server import serve_front
from ringfence_services.sidecar.home import Home, read_key, read_secret
from ringfence_services.sidecar.replica import Replica, ServedModel
from ringfence_services.sidecar.settings import Config, ModelConfig
from ringfence_services.sidecar.uplink import Uplink
from ringfence_services.watch import Watch

EMBEDDED_PATIENCE = 10.0
EMBEDDED_START_SECONDS = 600.0  # it may have a large ledger to read back
CLUSTER_START_SECONDS = 8.0  # then it starts without Kafka, and stops if it is rejected later
STOP_SECONDS = 10.0

log = logging.getLogger(__name__)


async def run(config: Config) -> None:
    settings, sole = config.sidecar, not config.kafka.kafka
    home = Home(Path(settings.data_dir))
    async with AsyncExitStack() as stack:
        link, sql = _connect(config, home, stack)
        key = read_key(home.folder, settings.key_file)
        models = {m.settings.model: _load(m, key, settings.shadow) for m in config.models}
        uplink = Uplink(
            home,
            {name: model.protected for name, model in models.items() if model.protected},
            shadow=settings.shadow,
            replace=sole or settings.replace,
            spool_bytes=int(settings.spool_mb * 2**20),
        )
        patience = EMBEDDED_PATIENCE if sole else settings.patience
        replica = Replica(models, key, uplink, sole=sole, shadow=settings.shadow, patience=patience)
        replica.on_inputs = Capture(Path(settings.capture)) if settings.capture else None
        admin = Admin(replica, settings.token or read_secret(home.folder / "admin-token"), sql)
        admin_url = await stack.enter_async_context(
            admin.serve(settings.admin_host, settings.admin_port)
        )
        replace_file(home.folder / "admin-url", admin_url.encode())
        stack.callback((home.folder / "admin-url").unlink, missing_ok=True)

        watch = Watch(stack, link.run(uplink.journal, uplink.deliver), uplink.maintain())
        watch.add(uplink.rejection)
        stack.push_async_callback(_return_leases, uplink, watch)
        await watch.until(uplink.settle(EMBEDDED_START_SECONDS if sole else CLUSTER_START_SECONDS))
        async with serve_front(replica, config.front, config.plans) as url:
            for name, model in replica.protected.items():
                fields = {"model": name, "guarantee": model.mechanism.describe()}
                log.info("protecting %s", name, extra={"fields": fields})
            # Collections would set the tail latency: keep the young ones short and the rest rare.
            tune(2_000, 200, 1_000)
            admin.ready = True
            print(json.dumps({"url": url, "admin_url": admin_url}), flush=True)
            await watch.until(asyncio.Event().wait())
            admin.ready = False


def _connect(config: Config, home: Home, stack: AsyncExitStack) -> tuple[Link, Sql]:
    if not config.kafka.kafka:
        days, level = config.clickhouse.retention_days, config.sidecar.log_level
        embedded = EmbeddedLink(home.folder, days, level)
        stack.callback(embedded.stop)
        return embedded, embedded.query

    from ringfence_services.history.store import History
    from ringfence_streams.link import KafkaLink

    history = History.server(config.clickhouse) if config.clickhouse.clickhouse else None

    async def query(sql: str, params: Mapping[str, Any]) -> Any:
        if history is None:
            raise InputError("start this replica with --clickhouse to let it read the history")
        return await asyncio.to_thread(history.query, sql, params)

    return KafkaLink(config.kafka), query


def _load(config: ModelConfig, key: Key, shadow: bool) -> ServedModel:
    settings = config.settings
    outputs = dict(map(parse_output, settings.output))
    if not settings.reference:
        return ServedModel(None, outputs, settings.upstream)
    profile = load_profile(settings.reference, settings.encoder)
    head = Path(config.mechanism.head).read_bytes() if config.mechanism.head else None
    mechanism = Mechanism(outputs, profile.space, key, config.mechanism, settings.model, head=head)
    if shadow and mechanism.certified:
        raise InputError("--shadow relays raw outputs, so it cannot go with a certified protection")
    protected = ProtectedModel(settings.model, profile, mechanism, config.policy, key)
    return ServedModel(protected, outputs, settings.upstream)


async def _return_leases(uplink: Uplink, watch: Watch) -> None:
    """Whatever does not get through now stays in the spool for the next boot."""
    uplink.mirror.close(uplink.now())
    uplink.flush()
    if watch.running and not uplink.stalled:
        await uplink.settle(STOP_SECONDS)
    await uplink.tidy(roll=True)
