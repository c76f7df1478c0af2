"""Finds the history: on a server, behind a running sidecar, or in a stopped one's folder."""

import argparse
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from ringfence_schemas.errors import InputError
from ringfence_services.cli.admin_client import NotRunning, add_admin_arguments, post
from ringfence_services.cli.options import add_settings, read_settings
from ringfence_services.history.engine import Query, Result
from ringfence_services.history.settings import ClickHouseAddress
from ringfence_services.history.store import History


def add_source_arguments(parser: argparse.ArgumentParser) -> None:
    add_admin_arguments(parser)
    add_settings(parser, ClickHouseAddress, "ClickHouse server, in place of a sidecar")


@contextmanager
def open_source(args: argparse.Namespace) -> Iterator[Query]:
    with ExitStack() as stack:
        yield _find(args, stack)


def _find(args: argparse.Namespace, stack: ExitStack) -> Query:
    address = read_settings(args, ClickHouseAddress)
    if address.clickhouse:
        return stack.enter_context(closing(History.server(address))).query

    def through_sidecar(sql: str, params: Mapping[str, Any]) -> Result:
        answer = post(args, "/api/sql", {"query": sql, "params": params})
        return Result(answer["columns"], answer["rows"])

    try:
        through_sidecar("SELECT 1", {})
    except NotRunning:
        if args.admin_url:
            raise
    else:
        return through_sidecar
    folder = args.data_dir / "history"
    if not folder.is_dir():
        raise InputError(
            f"no history in {args.data_dir}: give --data-dir, --admin-url or --clickhouse"
        )
    history = stack.enter_context(closing(History.embedded(folder)))
    history.migrate()
    return history.query
