"""Finds the history: on a server, behind a running sidecar, or in a stopped one's folder."""

import argparse
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from ringfence_schemas.errors import InputError
from ringfence_services.cli.admin_client import add_admin_arguments, is_running, post
from ringfence_services.cli.options import add_settings, read_settings
from ringfence_services.history.engine import Query, Result
from ringfence_services.history.settings import ClickHouseAddress


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
    add_admin_arguments(parser)
    add_settings(parser, ClickHouseAddress, "ClickHouse server, in place of a sidecar")


@contextmanager
def open_source(args: argparse.Namespace) -> Iterator[Query]:
    address = read_settings(args, ClickHouseAddress)
    if not address.clickhouse and (args.admin_url or is_running(args)):
        yield partial(_through_sidecar, args)
        return

    from ringfence_services.history.store import History

    folder = args.data_dir / "history"
    if not (address.clickhouse or folder.is_dir()):
        raise InputError(
            f"no history in {args.data_dir}: give --data-dir, --admin-url or --clickhouse"
        )
    history = History.server(address) if address.clickhouse else History.embedded(folder)
    with closing(history):
        if not address.clickhouse:  # a server's schema is its writer's business
            history.migrate()
        yield history.query


def _through_sidecar(args: argparse.Namespace, sql: str, params: Mapping[str, Any]) -> Result:
    answer = post(args, "/api/sql", {"query": sql, "params": params})
    return Result(answer["columns"], answer["rows"])
