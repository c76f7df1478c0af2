"""What the history needs of ClickHouse, whether it is a server or runs in this process."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

Columns = Mapping[str, Sequence[Any]]

READ_LIMITS = {
    "max_execution_time": 120,
    "max_result_rows": 1_000_000,
    "max_result_bytes": 256 * 2**20,
    "max_memory_usage": 4 * 2**30,
    "readonly": 1,  # last, because nothing can be set after it
}


class Result(NamedTuple):
    """Times are ISO 8601 text in UTC, and numbers that are not finite are None."""

    columns: list[str]
    rows: list[list[Any]]

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


Query = Callable[[str, Mapping[str, Any]], Result]


class Unavailable(ConnectionError):
    """ClickHouse is out of reach or could not write. The same call may succeed later."""


class Engine(Protocol):
    """One reader and one writer may use it at a time."""

    table_settings: str  # ends each CREATE TABLE

    def create_database(self) -> None: ...

    def execute(self, sql: str) -> Result:
        """Run the history's own SQL with the right to write."""

    def insert(self, table: str, columns: Columns) -> None: ...

    def read(self, sql: str) -> Result:
        """Run SQL within `READ_LIMITS`. Raises `InputError` when the SQL is at fault."""

    def close(self) -> None: ...


def wait_while_any(engine: Engine, sql: str, seconds: float) -> bool:
    """Poll until `sql` gives no rows. False if it still does after `seconds`."""
    deadline = time.monotonic() + seconds
    while engine.execute(sql).rows:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
