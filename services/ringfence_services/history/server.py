"""A ClickHouse server, over its native protocol."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec
from clickhouse_driver import Client, errors

from ringfence_schemas.errors import InputError
from ringfence_services.history.engine import READ_LIMITS, Columns, Result, Unavailable
from ringfence_services.history.settings import ClickHouseAddress

_SECURE = {"clickhouse": False, "tcp": False, "clickhouses": True}
_REFUSED_LOGIN = {192, 193, 194, 195, 516}  # unknown user, wrong or no password, wrong address

# The driver logs a traceback for each failed connection; we raise an error that says the same.
logging.getLogger("clickhouse_driver").setLevel(logging.ERROR)


def _connection_options(address: ClickHouseAddress) -> dict[str, Any]:
    text = address.clickhouse
    expected = "--clickhouse: expected clickhouse://HOST[:PORT][/DATABASE] or clickhouses://..."
    try:
        url = urlsplit(text if "://" in text else f"clickhouse://{text}")
        port = url.port
    except ValueError:
        raise InputError(expected) from None
    database = url.path.strip("/") or "ringfence"
    if url.scheme not in _SECURE or not url.hostname or url.query:
        raise InputError(f"{expected}, with the native port (9000, or 9440 for TLS)")
    if not re.fullmatch(r"[\w-]+", database, re.ASCII):
        raise InputError("--clickhouse: a database's name may hold letters, digits, _ and -")
    files = {
        "ca_certs": address.clickhouse_ca_file,
        "certfile": address.clickhouse_cert_file,
        "keyfile": address.clickhouse_key_file,
    }
    files = {option: path for option, path in files.items() if path}
    if files and not _SECURE[url.scheme]:
        raise InputError("--clickhouse: certificates need TLS, so start with clickhouses://")
    for path in files.values():
        if not Path(path).is_file():
            raise InputError(f"no such certificate or key file: {path}")
    return {
        "host": url.hostname,
        "port": port or (9440 if _SECURE[url.scheme] else 9000),
        "database": database,
        "user": unquote(url.username or "") or address.clickhouse_user or "default",
        "password": unquote(url.password or "") or address.clickhouse_password,
        "secure": _SECURE[url.scheme],
        "connect_timeout": 5,
        "send_receive_timeout": READ_LIMITS["max_execution_time"] + 10,
        **files,
    }


def _plain(value: Any) -> Any:
    """Make the driver's values what chDB's JSON gives."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value


def _run(client: Client, sql: str) -> Result:
    rows, columns = client.execute(sql, with_column_types=True)
    encoded = msgspec.json.encode(_plain(rows), enc_hook=str)
    return Result([name for name, _ in columns], msgspec.json.decode(encoded))


class ServerEngine:
    """Connects on first use, and again after an outage."""

    table_settings = ""  # the server's own configuration decides

    def __init__(self, address: ClickHouseAddress) -> None:
        self._options = _connection_options(address)
        self._writer = Client(**self._options)
        self._reader = Client(**self._options, settings=dict(READ_LIMITS))

    @contextmanager
    def _translated(self, failure: type[Exception]) -> Iterator[None]:
        where = f"ClickHouse at {self._options['host']}:{self._options['port']}"
        try:
            yield
        except errors.ServerException as error:
            said = error.message.partition("Stack trace:")[0].rpartition("DB::Exception: ")[2]
            if error.code in _REFUSED_LOGIN:
                raise InputError(f"{where} refused the login: {said.strip()}") from None
            raise failure(said.strip()) from None
        except errors.UnknownTypeError as error:
            raise InputError(f"{error.message}: convert the column with toString") from None
        except (errors.Error, OSError, EOFError) as error:
            raise Unavailable(f"{where} is out of reach: {error}") from None

    def create_database(self) -> None:
        name = self._options["database"]
        with self._translated(Unavailable), Client(**self._options | {"database": ""}) as client:
            # A user that was given an existing database need not have the right to make one.
            if (name,) not in client.execute("SHOW DATABASES"):
                client.execute(f"CREATE DATABASE IF NOT EXISTS `{name}`")

    def execute(self, sql: str) -> Result:
        with self._translated(Unavailable):
            return _run(self._writer, sql)

    def insert(self, table: str, columns: Columns) -> None:
        statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES"
        with self._translated(Unavailable):
            self._writer.execute(statement, list(columns.values()), columnar=True)

    def read(self, sql: str) -> Result:
        with self._translated(InputError):
            return _run(self._reader, sql)

    def close(self) -> None:
        self._reader.disconnect()
        self._writer.disconnect()
