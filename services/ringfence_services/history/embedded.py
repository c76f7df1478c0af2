"""ClickHouse in this process (chDB). One process may have a folder open at a time."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from chdb.state.sqlitelike import Connection, Database

from ringfence_schemas.errors import InputError
from ringfence_services.history.engine import (
    READ_LIMITS,
    Columns,
    Result,
    Unavailable,
    wait_while_any,
)

DATABASE = "ringfence"
_OUTPUT = "output_format_json_quote_64bit_integers=0&date_time_output_format=iso"
_ERASED_ON_DISK = """
    SELECT 1 FROM system.parts WHERE database = currentDatabase() AND NOT active AND table IN (
        SELECT table FROM system.mutations
        WHERE database = currentDatabase() AND create_time > now() - 60
    )
"""


def _as_floats(value: Any) -> Any:
    """ClickHouse's JSON spells whole floats as integers, some too large for 64 bits."""
    if isinstance(value, list):
        return [_as_floats(item) for item in value]
    return float(value) if isinstance(value, int) else value


def _run(connection: Connection, sql: str) -> Result:
    output = connection.query(sql, "JSONCompact").bytes()
    body = msgspec.json.decode(output) if output else {"meta": [], "data": []}
    for index, column in enumerate(body["meta"]):
        if "Float" in column["type"]:
            for row in body["data"]:
                row[index] = _as_floats(row[index])
    return Result([column["name"] for column in body["meta"]], body["data"])


class EmbeddedEngine:
    # chDB neither syncs its files nor hurries to delete replaced ones, which hold erased rows.
    table_settings = """
        SETTINGS fsync_after_insert = 1, fsync_part_directory = 1,
        min_rows_to_fsync_after_merge = 1,
        cleanup_delay_period = 1, max_cleanup_delay_period = 2, cleanup_delay_period_random_add = 0
    """

    def __init__(self, folder: Path) -> None:
        if "?" in str(folder.resolve()):
            raise InputError(f"chDB cannot open a path with a question mark: {folder}")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._database = Database(str(folder.resolve()))
        except RuntimeError as error:
            raise Unavailable(f"cannot open the history in {folder}: {error}") from None
        self._writer = self._database.connect(_OUTPUT)
        self._reader = self._database.connect(_OUTPUT, restrict_local_filesystem_access=1)
        self.create_database()
        for connection in (self._writer, self._reader):
            connection.query(f"USE {DATABASE}")
        for name, value in READ_LIMITS.items():
            self._reader.query(f"SET {name} = {value}")

    def create_database(self) -> None:
        self.execute(f"CREATE DATABASE IF NOT EXISTS {DATABASE}")

    def execute(self, sql: str) -> Result:
        try:
            return _run(self._writer, sql)
        except RuntimeError as error:
            raise Unavailable(f"the history failed: {error}") from None

    def insert(self, table: str, columns: Columns) -> None:
        statement = f"INSERT INTO {table} ({', '.join(columns)})"
        try:
            with self._writer.send_insert(statement, "JSONCompactColumns") as stream:
                stream.append(msgspec.json.encode(list(columns.values())))
                stream.finish()
        except RuntimeError as error:
            raise Unavailable(f"the history failed: {error}") from None

    def read(self, sql: str) -> Result:
        try:
            return _run(self._reader, sql)
        except RuntimeError as error:
            raise InputError(str(error).rpartition("DB::Exception: ")[2].strip()) from None

    def close(self) -> None:
        with suppress(Unavailable):
            wait_while_any(self, _ERASED_ON_DISK, 10)
        self._reader.close()
        self._writer.close()
        self._database.close()
