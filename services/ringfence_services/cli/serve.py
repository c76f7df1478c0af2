"""`ringfence serve`."""

import argparse
from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
import uvloop

from ringfence.privacy.settings import MechanismSettings
from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import Policy
from ringfence_services.cli.options import add_settings, read_settings
from ringfence_services.history.settings import ClickHouseSettings
from ringfence_services.logs import configure_logs
from ringfence_services.sidecar.front.settings import FrontSettings
from ringfence_services.sidecar.settings import Config, ModelConfig, ModelSettings, SidecarSettings
from ringfence_streams.settings import KafkaSettings

Plans = dict[str, Annotated[float, msgspec.Meta(ge=1, le=1e15)]]

MODEL_KEYS = {
    name for kind in (ModelSettings, Policy, MechanismSettings) for name in kind.__struct_fields__
} - {"model"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, ModelSettings, "model")
    add_settings(parser, SidecarSettings, "sidecar")
    add_settings(parser, Policy, "budgets and noise")
    add_settings(parser, MechanismSettings, "protection")
    add_settings(parser, FrontSettings, "clients")
    add_settings(parser, KafkaSettings, "Kafka")
    add_settings(parser, ClickHouseSettings, "history")


def run(args: argparse.Namespace) -> None:
    try:
        tables = msgspec.convert(args.tables["models"], dict[str, dict[str, Any]])
        plans = msgspec.convert(args.tables["plans"], Plans)
    except msgspec.ValidationError as error:
        raise InputError(f"in the config file's [models] or [plans]: {error}") from None
    names = [args.model] if args.model else list(tables)
    if not names:
        raise InputError("name the model with --model, or list [models.NAME] in a --config file")
    config = Config(
        sidecar=read_settings(args, SidecarSettings),
        front=read_settings(args, FrontSettings),
        kafka=read_settings(args, KafkaSettings),
        clickhouse=read_settings(args, ClickHouseSettings),
        models=[_read_model(args, name, tables.get(name, {})) for name in names],
        plans=plans,
    )
    if config.clickhouse.clickhouse and not config.kafka.kafka:
        raise InputError("--clickhouse needs --kafka; alone, the history is kept in the data dir")
    configure_logs(config.sidecar.log_level)

    from ringfence_services.sidecar import app

    uvloop.run(app.run(config))


def _read_model(args: argparse.Namespace, name: str, table: Mapping[str, Any]) -> ModelConfig:
    """A model's own table wins over the flags, which are the defaults for every model."""
    own = {key.replace("-", "_"): value for key, value in table.items()}
    if unknown := own.keys() - MODEL_KEYS:
        raise InputError(f"[models.{name}] has an unknown setting: {min(unknown)}")
    if isinstance(own.get("output"), str):
        own["output"] = [own["output"]]
    settings = read_settings(args, ModelSettings, {**own, "model": name})
    if not settings.upstream:
        raise InputError(f"model {name} needs --upstream")
    if not (settings.reference or (args.shadow and args.capture)):
        raise InputError(
            f"model {name} needs --reference; to collect one, start with --shadow --capture DIR"
        )
    try:
        url = urlsplit(settings.upstream)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise InputError(f"--upstream must be an http:// or https:// URL, not {settings.upstream}")
    policy, mechanism = (
        read_settings(args, Policy, own),
        read_settings(args, MechanismSettings, own),
    )
    return ModelConfig(settings, policy, mechanism)
