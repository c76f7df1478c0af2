"""The history: what the coordinator recorded, in ClickHouse."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from ringfence_schemas.policy import DAY
from ringfence_schemas.records import Record
from ringfence_services.history.engine import Engine, Result
from ringfence_services.history.erasure import Eraser, wait_for_mutations
from ringfence_services.history.literals import literal
from ringfence_services.history.migrate import migrate
from ringfence_services.history.rows import Table, select_rows, tables_of
from ringfence_services.history.settings import (
    RETENTION_DAYS,
    ClickHouseAddress,
    ClickHouseSettings,
)
from ringfence_services.history.statements import read_only

_DAILY_TABLES = ("raw_requests", "raw_readings", "raw_pools")
_SPAN = 64 * DAY  # ClickHouse refuses an insert that touches over 100 partitions


def _inserts(table: Table) -> Iterator[Table]:
    times = table["ts"]
    if times and max(times) - min(times) <= _SPAN:
        yield table
        return
    spans = defaultdict(list)
    for row, ts in enumerate(times):
        spans[ts // _SPAN].append(row)
    yield from (select_rows(table, rows) for rows in spans.values())


class History:
    """Every call blocks, and raises `ConnectionError` while ClickHouse is out of reach.

    Threads may share one: writes and queries do not wait for each other.
    """

    def __init__(self, engine: Engine, retention_days: float) -> None:
        self._engine = engine
        self._retention_days = retention_days
        self._eraser = Eraser(engine)
        self._expired_before = 0.0
        self._writing = threading.Lock()
        self._reading = threading.Lock()

    @classmethod
    def embedded(cls, folder: str | Path, retention_days: float = RETENTION_DAYS) -> History:
        from ringfence_services.history.embedded import EmbeddedEngine

        return cls(EmbeddedEngine(Path(folder)), retention_days)

    @classmethod
    def server(cls, settings: ClickHouseAddress) -> History:
        from ringfence_services.history.server import ServerEngine

        days = settings.retention_days if isinstance(settings, ClickHouseSettings) else 0
        return cls(ServerEngine(settings), days)

    def migrate(self) -> None:
        with self._writing:
            migrate(self._engine)

    def write(self, records: Sequence[Record]) -> None:
        """Store `records` and carry out their erasures. Writing them again changes nothing."""
        if not records:
            return
        with self._writing:
            self._eraser.refresh()
            start = 0
            for end, record in enumerate(records, 1):
                erasures = [command for command in record.commands if command.action == "erase"]
                if erasures or end == len(records):
                    self._insert(records[start:end])
                    start = end
                for command in erasures:
                    self._eraser.erase(command, record.ts)
            # A writer that was paused just now may have stored what its successor erased.
            self._eraser.purge(self._eraser.refresh())
            self._expire(max(record.ts for record in records))

    def query(self, sql: str, params: Mapping[str, Any] | None = None) -> Result:
        """Run one read-only statement, whose parameters are written `{name:Type}`."""
        with self._reading:
            return self._engine.read(read_only(sql, params or {}, self._table_functions))

    def close(self) -> None:
        with self._writing, self._reading:
            self._engine.close()

    @cached_property
    def _table_functions(self) -> set[str]:
        found = self._engine.read("SELECT lower(name) FROM system.table_functions")
        return {name for (name,) in found.rows}

    def _insert(self, records: Sequence[Record]) -> None:
        for name, table in tables_of(records).items():
            for part in _inserts(self._eraser.scrub(name, table)):
                self._engine.insert(name, part)

    def _expire(self, newest: float) -> None:
        """Drop whole days, counting back from the earlier of the clock and the newest event.

        So an old log is not dropped as it arrives, and a wrong timestamp cannot empty the history.
        """
        cutoff = (min(newest, time.time()) / DAY - self._retention_days) // 1 * DAY
        if not self._retention_days or cutoff <= self._expired_before:
            return
        first_day = datetime.fromtimestamp(cutoff, UTC).strftime("%Y%m%d")
        parts = self._engine.execute(
            "SELECT DISTINCT table, partition FROM system.parts "
            "WHERE database = currentDatabase() AND active"
        )
        for table, day in parts.rows:
            if table in _DAILY_TABLES and day < first_day:
                self._engine.execute(f"ALTER TABLE {table} DROP PARTITION {int(day)}")
        expired = f"WHERE ts < {literal(cutoff)}"
        if self._engine.execute(f"SELECT 1 FROM raw_alerts {expired} LIMIT 1").rows:
            self._engine.execute(f"ALTER TABLE raw_alerts DELETE {expired}")
            wait_for_mutations(self._engine)
        self._expired_before = cutoff
