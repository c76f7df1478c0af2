"""Everything that `worker` is told."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ringfence_services.history.settings import ClickHouseSettings
from ringfence_streams.settings import KafkaSettings, WorkerSettings

USUAL_PORTS = range(8010, 8100)


class LocalSettings(msgspec.Struct, frozen=True, kw_only=True):
    data_dir: Annotated[str, Meta(description="where the sketch table is kept")] = "ringfence-data"
    admin_host: Annotated[str, Meta(description="address of the admin port")] = "127.0.0.1"
    admin_port: Annotated[
        Annotated[int, Meta(ge=0, le=65_535)] | None,
        Meta(description="health and metrics, or 0 for any (default: the first free from 8010)"),
    ] = None
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        Meta(description="debug, info, warning or error"),
    ] = "info"


@dataclass(frozen=True)
class Config:
    local: LocalSettings
    worker: WorkerSettings
    kafka: KafkaSettings
    clickhouse: ClickHouseSettings
