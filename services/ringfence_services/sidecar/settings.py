"""Everything that `serve` is told."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ringfence.privacy.settings import MechanismSettings
from ringfence_schemas.policy import Policy
from ringfence_services.history.settings import ClickHouseSettings
from ringfence_services.sidecar.front.settings import FrontSettings
from ringfence_streams.settings import KafkaSettings


class ModelSettings(msgspec.Struct, frozen=True, kw_only=True):
    upstream: Annotated[str, Meta(description="base URL of the model server")] = ""
    model: Annotated[str, Meta(description="the model's name on that server")] = ""
    reference: Annotated[str, Meta(description="reference inputs, or a profile from `fit`")] = ""
    encoder: Annotated[str, Meta(description="public torch model that encodes the inputs")] = ""
    output: Annotated[
        tuple[str, ...],
        Meta(
            description="NAME=KIND, once for each output; KIND is probabilities, logits, label, "
            "value, embedding or passthrough"
        ),
    ] = ()


class SidecarSettings(msgspec.Struct, frozen=True, kw_only=True):
    data_dir: Annotated[str, Meta(description="where the ledger and history are kept")] = (
        "ringfence-data"
    )
    shadow: Annotated[
        bool, Meta(description="relay answers unchanged, and record what would have happened")
    ] = False
    capture: Annotated[
        str, Meta(description="folder in which to keep a sample of inputs for `fit`")
    ] = ""
    key_file: Annotated[
        str, Meta(description="secret that all replicas share (default: made in the data dir)")
    ] = ""
    replace: Annotated[
        bool, Meta(description="with --kafka: make this key and profile the cluster's")
    ] = False
    admin_host: Annotated[str, Meta(description="address of the admin port")] = "127.0.0.1"
    admin_port: Annotated[
        int, Meta(ge=0, le=65_535, description="health, metrics and console; 0 for any free port")
    ] = 8001
    token: Annotated[
        str, Meta(description="for the console and operators (default: made in the data dir)")
    ] = ""
    patience: Annotated[
        float, Meta(gt=0, le=600, description="with --kafka: seconds that a lease may take")
    ] = 2
    spool_mb: Annotated[
        float, Meta(ge=16, le=1e7, description="most events to hold while the ledger is away")
    ] = 1024
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        Meta(description="debug, info, warning or error"),
    ] = "info"


@dataclass(frozen=True)
class ModelConfig:
    settings: ModelSettings
    policy: Policy
    mechanism: MechanismSettings


@dataclass(frozen=True)
class Config:
    sidecar: SidecarSettings
    front: FrontSettings
    kafka: KafkaSettings
    clickhouse: ClickHouseSettings
    models: list[ModelConfig]
    plans: Mapping[str, float]
