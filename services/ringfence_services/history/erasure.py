"""Removes accounts from the history, and keeps replays from bringing them back.

What stays of an account is its SHA-256 digest and the time up to which it was erased. The SQL
names it by that digest too, because ClickHouse keeps the text of every mutation.
"""

import hashlib
import math
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

from ringfence_schemas.records import Record
from ringfence_services.history.engine import Engine
from ringfence_services.history.rows import Table, select_rows
from ringfence_services.history.statements import literal

ERASED = "[erased]"
_DIGESTS_A_MUTATION = 1_000
_PATIENCE_SECONDS = 30

# The column that says whom a row is about. Such a row goes whole.
_OWNER = {
    "raw_requests": "account",
    "raw_readings": "name",
    "raw_decisions": "account",
    "raw_alerts": "subject",
}
# The free text of tables that list accounts. Their rows stay, without the account.
_FREE_TEXT = {"raw_alerts": "summary", "raw_actions": "reason"}

Erased = Mapping[str, float]  # digest -> the last event time that is erased


def _digest(account: str) -> str:
    return hashlib.sha256(account.encode()).hexdigest().upper()


def _scrubbed(name: str, table: Table, erased: Erased) -> Table:
    def gone(account: str, ts: float) -> bool:
        return ts <= erased.get(_digest(account), -math.inf)

    if name in _OWNER:
        owners, times = table[_OWNER[name]], table["ts"]
        scopes = table.get("scope")
        kept = [
            row
            for row, owner in enumerate(owners)
            if not gone(owner, times[row]) or (scopes and scopes[row] != "account")
        ]
        table = select_rows(table, kept)
    if name in _FREE_TEXT:
        texts = table[_FREE_TEXT[name]]
        for row, (ts, accounts) in enumerate(zip(table["ts"], table["accounts"], strict=True)):
            removed = {account for account in accounts if gone(account, ts)}
            table["accounts"][row] = [account for account in accounts if account not in removed]
            if any(account in texts[row] for account in removed):
                texts[row] = ERASED
    return table


def _mutations(digests: Sequence[str], until: float) -> Iterable[str]:
    def named(column: str) -> str:
        return f"hex(SHA256({column})) IN ({', '.join(map(literal, digests))})"

    in_time = f"ts <= {literal(until)}"
    for table, owner in _OWNER.items():
        scope = " AND scope = 'account'" if table == "raw_readings" else ""
        yield f"ALTER TABLE {table} DELETE WHERE {in_time} AND {named(owner)}{scope}"
    for table, text in _FREE_TEXT.items():
        mentioned = f"arrayExists(a -> {named('a')} AND position({text}, a) > 0, accounts)"
        yield (
            f"ALTER TABLE {table} UPDATE {text} = {literal(ERASED)} WHERE {in_time} AND {mentioned}"
        )
        yield (
            f"ALTER TABLE {table} UPDATE accounts = arrayFilter(a -> NOT {named('a')}, accounts) "
            f"WHERE {in_time} AND arrayExists(b -> {named('b')}, accounts)"
        )


class Eraser:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tombstones: dict[tuple[str, str], float] = {}  # (command, digest) -> until
        self._erased: dict[str, float] = {}
        self._latest = -math.inf

    def refresh(self) -> list[tuple[str, str]]:
        """Learn of erasures that another writer has made. Returns the new ones."""
        stored = "FROM erasures FINAL"
        if self._engine.execute(f"SELECT count() {stored}").rows == [[len(self._tombstones)]]:
            return []
        rows = self._engine.execute(f"SELECT command, digest, until_ts {stored}").rows
        new = {(c, d): until for c, d, until in rows if (c, d) not in self._tombstones}
        self._tombstones |= new
        for (_, digest), until in new.items():
            self._erased[digest] = max(until, self._erased.get(digest, until))
            self._latest = max(self._latest, until)
        return list(new)

    def bury(self, records: Sequence[Record]) -> list[tuple[str, str]]:
        """Store a tombstone for each erase command, unless it has one. Returns them all."""
        wanted = {
            (command.id, _digest(account)): max(command.ts, record.ts)
            for record in records
            for command in record.commands
            if command.action == "erase"
            for account in command.accounts
        }
        new = [(*key, until) for key, until in wanted.items() if key not in self._tombstones]
        if new:
            columns = map(list, zip(*new, strict=True))
            names = ("command", "digest", "until_ts")
            self._engine.insert("erasures", dict(zip(names, columns, strict=True)))
            self.refresh()
        return list(wanted)

    def scrub(self, name: str, table: Table) -> Table:
        """`table` without what has been erased. Costs nothing for rows after the last erasure."""
        if min(table["ts"], default=math.inf) > self._latest:
            return table
        return _scrubbed(name, table, self._erased)

    def purge(self, tombstones: Iterable[tuple[str, str]]) -> None:
        """Remove stored rows. ClickHouse finishes on its own if that outlasts our patience."""
        ordered = sorted((self._tombstones[key], key[1]) for key in tombstones)
        for until, group in groupby(ordered, key=lambda pair: pair[0]):
            digests = [digest for _, digest in group]
            for start in range(0, len(digests), _DIGESTS_A_MUTATION):
                for mutation in _mutations(digests[start : start + _DIGESTS_A_MUTATION], until):
                    self._engine.execute(mutation)
        if ordered:
            wait_for_mutations(self._engine)


def wait_for_mutations(engine: Engine) -> None:
    pending = (
        "SELECT count() FROM system.mutations WHERE database = currentDatabase() AND NOT is_done"
    )
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while engine.execute(pending).rows not in ([[0]], []) and time.monotonic() < deadline:
        time.sleep(0.05)
