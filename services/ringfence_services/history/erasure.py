"""Removes accounts from the history, and keeps replays from bringing them back.

What stays of an account is its SHA-256 digest and the time up to which it was erased. The SQL
names it by that digest too, because ClickHouse keeps the text of every mutation.
"""

import hashlib
import logging
import math
from collections import defaultdict
from collections.abc import Collection, Iterable

from ringfence_schemas.events import Command
from ringfence_services.history.engine import Engine, wait_while_any
from ringfence_services.history.literals import literal
from ringfence_services.history.rows import Table, select_rows

log = logging.getLogger(__name__)

ERASED = "[erased]"
_VALUES_A_STATEMENT = 1_000
_PATIENCE_SECONDS = 30

# Rows that are about one account go whole: the columns that name it, and which rows those are.
_OWNED: dict[str, tuple[list[str], dict[str, str]]] = {
    "raw_requests": (["account"], {}),
    "raw_decisions": (["account"], {}),
    "raw_edges": (["a", "b"], {}),
    "raw_readings": (["name"], {"scope": "account"}),
    "raw_alerts": (["subject"], {"kind": "budget", "coalition": ""}),
}
# Rows that list accounts stay, without the account. Their free text goes if it names the account.
_FREE_TEXT = {"raw_alerts": "summary", "raw_actions": "reason"}

Tombstone = tuple[str, str]  # the erase command's id and the account's digest


def _digest(account: str) -> str:
    return hashlib.sha256(account.encode()).hexdigest().upper()


def _sets(values: Collection[str]) -> Iterable[str]:
    spelt = [literal(value) for value in values]
    for start in range(0, len(spelt), _VALUES_A_STATEMENT):
        yield f"({', '.join(spelt[start : start + _VALUES_A_STATEMENT])})"


def _owned_by(table: str, digests: str) -> str:
    columns, only = _OWNED[table]
    named = " OR ".join(f"hex(SHA256({column})) IN {digests}" for column in columns)
    conditions = [f"{name} = {literal(value)}" for name, value in only.items()]
    return " AND ".join([*conditions, f"({named})"])


def wait_for_mutations(engine: Engine) -> None:
    """ClickHouse finishes on its own any that outlast our patience."""
    pending = "SELECT 1 FROM system.mutations WHERE database = currentDatabase() AND NOT is_done"
    if not wait_while_any(engine, pending, _PATIENCE_SECONDS):
        log.warning("ClickHouse is still deleting rows: see system.mutations")


class Eraser:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tombstones: dict[Tombstone, float] = {}
        self._until: dict[str, float] = {}  # digest -> the last event time that is erased
        self._latest = -math.inf

    def refresh(self) -> list[Tombstone]:
        """Load the stored tombstones, which another writer may add to. Returns the new ones."""
        stored = "FROM erasures FINAL"
        if self._engine.execute(f"SELECT count() {stored}").rows == [[len(self._tombstones)]]:
            return []
        rows = self._engine.execute(f"SELECT command, digest, until_ts {stored}").rows
        new = {(c, d): until for c, d, until in rows if (c, d) not in self._tombstones}
        self._tombstones |= new
        for (_, digest), until in new.items():
            self._until[digest] = max(until, self._until.get(digest, until))
            self._latest = max(self._latest, until)
        return list(new)

    def scrub(self, name: str, table: Table) -> Table:
        """`table` without what has been erased. Costs nothing for rows after the last erasure."""
        if min(table["ts"], default=math.inf) > self._latest:
            return table
        if name in _OWNED:
            columns, only = _OWNED[name]
            kept = [
                row
                for row, ts in enumerate(table["ts"])
                if not any(self._is_erased(table[column][row], ts) for column in columns)
                or any(table[column][row] != value for column, value in only.items())
            ]
            table = select_rows(table, kept)
        if name in _FREE_TEXT:
            texts, lists = table[_FREE_TEXT[name]], table["accounts"]
            for row, ts in enumerate(table["ts"]):
                if self._names_erased(texts[row], lists[row], ts):
                    texts[row] = ERASED
                lists[row] = [other for other in lists[row] if not self._is_erased(other, ts)]
        return table

    def erase(self, command: Command, now: float) -> None:
        """Carry out `command`. A replay of it spares what the accounts have done since."""
        digests = sorted(set(map(_digest, command.accounts)))
        if new := [digest for digest in digests if (command.id, digest) not in self._tombstones]:
            # The clocks of other replicas and of published logs may be ahead of the command's.
            newest = [
                ts
                for table in _OWNED
                for some in _sets(new)
                for (ts,) in self._engine.execute(
                    f"SELECT max(ts) FROM {table} WHERE {_owned_by(table, some)}"
                ).rows
            ]
            until = max(command.ts, now, *newest)
            self._engine.insert(
                "erasures",
                {"command": [command.id] * len(new), "digest": new, "until_ts": [until] * len(new)},
            )
        self.purge([(command.id, digest) for digest in digests] + self.refresh())

    def purge(self, tombstones: Iterable[Tombstone]) -> None:
        """Remove the stored rows that `tombstones` cover."""
        by_time = defaultdict(set)
        for command, digest in tombstones:
            by_time[self._tombstones[command, digest]].add(digest)
        for until, digests in by_time.items():
            for some in _sets(digests):
                self._mutate(some, f"ts <= {literal(until)}")
        if by_time:
            wait_for_mutations(self._engine)

    def _mutate(self, digests: str, in_time: str) -> None:
        execute = self._engine.execute
        for table in _OWNED:
            execute(f"ALTER TABLE {table} DELETE WHERE {in_time} AND {_owned_by(table, digests)}")
        listed = f"{in_time} AND arrayExists(a -> hex(SHA256(a)) IN {digests}, accounts)"
        others = f"arrayFilter(b -> hex(SHA256(b)) NOT IN {digests}, accounts)"
        for table, text in _FREE_TEXT.items():
            rows = execute(f"SELECT id, {text}, accounts, ts FROM {table} WHERE {listed}").rows
            for ids in _sets({row[0] for row in rows if self._names_erased(*row[1:])}):
                execute(f"ALTER TABLE {table} UPDATE {text} = {literal(ERASED)} WHERE id IN {ids}")
            if rows:
                execute(f"ALTER TABLE {table} UPDATE accounts = {others} WHERE {listed}")

    def _is_erased(self, account: str, ts: float) -> bool:
        return ts <= self._until.get(_digest(account), -math.inf)

    def _names_erased(self, text: str, accounts: Iterable[str], ts: float) -> bool:
        return any(account in text and self._is_erased(account, ts) for account in accounts)
