"""`ringfence worker`."""

import argparse

from ringfence_services.cli.options import add_settings, read_settings
from ringfence_services.history.settings import ClickHouseSettings
from ringfence_services.logs import configure_logs
from ringfence_services.worker.settings import Config, LocalSettings
from ringfence_streams.settings import KafkaSettings, WorkerSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, LocalSettings, "this worker")
    add_settings(parser, WorkerSettings, "agents")
    add_settings(parser, KafkaSettings, "Kafka")
    add_settings(parser, ClickHouseSettings, "history")


def run(args: argparse.Namespace) -> None:
    config = Config(
        local=read_settings(args, LocalSettings),
        worker=read_settings(args, WorkerSettings),
        kafka=read_settings(args, KafkaSettings),
        clickhouse=read_settings(args, ClickHouseSettings),
    )
    configure_logs(config.local.log_level)

    import uvloop

    from ringfence_services.worker import app

    uvloop.run(app.run(config))
