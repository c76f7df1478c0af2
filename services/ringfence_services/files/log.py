"""A query log of any size, as chunks of rows in time order."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ringfence.keys import Key
from ringfence.monitor.space import Space
from ringfence.queries import Inputs
from ringfence_services.files.blocks import SIGNALS, Block, as_text, blank
from ringfence_services.files.features import FeatureReader
from ringfence_services.files.ordering import SortedRows, in_order, join
from ringfence_services.files.problems import Problems, Screen, listed
from ringfence_services.files.shape import Shape
from ringfence_services.files.source import Source
from ringfence_services.files.times import DateOrder, TimeReader

MEMORY = 128 << 20
LEAST_CHUNK_ROWS, MOST_CHUNK_ROWS = 128, 8192
CHUNK_VALUES = 4_000_000


class LogChunk(NamedTuple):
    """Names and signals are object arrays of str, with "" for one that is missing."""

    ts: np.ndarray  # float64 seconds since the epoch
    account: np.ndarray
    inputs: Inputs
    ip: np.ndarray
    user_agent: np.ndarray
    org: np.ndarray

    def signals(self, key: Key) -> np.ndarray:
        hashes = chain.from_iterable(
            map(key.signals, self.ip.tolist(), self.user_agent.tolist(), strict=True)
        )
        return np.fromiter(hashes, np.uint64, 3 * len(self.ts)).reshape(-1, 3)


class Log:
    """Parquet that is in time order streams from the file. Anything else is parsed once and
    sorted, on disk if it is larger than `memory`. Rows with equal times keep their order.
    """

    def __init__(
        self,
        path: str | Path,
        space: Space | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        date_order: DateOrder | None = None,
        memory: int = MEMORY,
        on_read: Callable[[int], object] = lambda rows: None,
    ) -> None:
        self._source = Source(path, columns)
        self._date_order = date_order
        self.span = np.inf, -np.inf  # the first and last time handed out
        self.problems = self._source.problems
        self._shape = space and Shape.of(space)
        self._features: FeatureReader | None = None
        self._sorted: SortedRows | None = None
        self.rows = self._count_if_in_order() if self._source.is_parquet else 0
        if not self.rows:
            self._sorted = SortedRows(self._parse(on_read), memory)
            self.rows = self.problems.kept

    def __iter__(self) -> Iterator[LogChunk]:
        """Chunks start small and grow. The cuts depend on neither the format nor later rows."""
        held: list[pa.Table] = []
        count = done = 0
        for table in self._sorted or self._parse(lambda rows: None):
            held.append(table)
            count += len(table)
            while count >= (size := self._chunk_rows(done)):
                whole = join(held)
                yield self._chunk(whole.slice(0, size))
                held, count, done = [whole.slice(size)], count - size, done + size
        if count:
            yield self._chunk(join(held))

    def _chunk_rows(self, done: int) -> int:
        assert self._features
        widest = CHUNK_VALUES // max(self._features.shape.width, 1) + 1
        return min(max(done // 8, LEAST_CHUNK_ROWS), MOST_CHUNK_ROWS, widest)

    def _chunk(self, table: pa.Table) -> LogChunk:
        assert self._features
        account, *signals = (_strings(table[name]) for name in ("account", *SIGNALS))
        ts = table["ts"].to_numpy()
        self.span = min(self.span[0], float(ts[0])), max(self.span[1], float(ts[-1]))
        return LogChunk(ts, account, self._features.inputs(table), *signals)

    def _count_if_in_order(self) -> int:
        """Reads the one column, which is cheap in Parquet."""
        times, count, latest = TimeReader(self._date_order), 0, 0.0
        for block in self._source.blocks(only={"ts"}):
            screen = Screen(block.lines, Problems(self.problems.path, "row"))
            ts = np.r_[latest, times.read(block.get("ts"), screen)[screen.good]]
            if not in_order(ts):
                return 0
            count, latest = count + len(ts) - 1, ts[-1]
        return count

    def _parse(self, on_read: Callable[[int], object]) -> Iterator[pa.Table]:
        problems, times = self.problems, TimeReader(self._date_order)
        problems.recount()
        for block in self._source.blocks():
            self._features = self._features or self._begin(block)
            screen = Screen(block.lines, problems)
            columns = {"ts": times.read(block.get("ts"), screen)}
            columns |= {name: as_text(block.get(name)) for name in ("account", *SIGNALS)}
            screen.reject(blank(columns["account"]), lambda _: "the account is empty")
            yield screen.keep(columns | self._features.read(block, screen))
            on_read(len(block.lines))
        problems.check(finished=True)

    def _begin(self, block: Block) -> FeatureReader:
        for role in ("ts", "account"):
            if role not in block.columns:
                raise self.problems.error(
                    f"there is no column `{role}` among {listed(list(block.columns))}; "
                    f"if it has another name, pass --column {role}=NAME"
                )
        if self._shape:
            return FeatureReader(self._shape, block, self.problems)
        by_name = Block(dict(sorted(block.columns.items())), block.lines)
        shape = Shape.infer(by_name, self.problems)
        if shape.names:
            self.problems.note(f"these columns are taken as features: {listed(shape.names)}")
        return FeatureReader(shape, block, self.problems)


def _strings(column: pa.ChunkedArray) -> np.ndarray:
    distinct = column.combine_chunks().fill_null("").dictionary_encode()
    return distinct.dictionary.to_numpy(zero_copy_only=False)[distinct.indices.to_numpy()]
