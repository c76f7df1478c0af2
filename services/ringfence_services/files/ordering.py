"""A stable sort by time for more rows than memory holds."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

PIECES_A_RUN = 256  # merging holds about two pieces of each run


class SortedRows:
    """Takes all the tables at once, and can be read any number of times.

    Past `memory` bytes, sorted runs go to a temporary file that has no name and cannot outlive
    the process.
    """

    def __init__(self, tables: Iterable[pa.Table], memory: int) -> None:
        self._file: BinaryIO | None = None
        self._runs: list[list[tuple[int, int]]] = []  # each piece's offset and length
        held: list[pa.Table] = []
        size = 0
        for table in tables:
            held.append(table)
            size += table.nbytes
            if size > memory:
                self._spill(held)
                held, size = [], 0
        self._last = list(_pieces(held, 16))

    def __iter__(self) -> Iterator[pa.Table]:
        return _merge([*map(self._read, self._runs), iter(self._last)])

    def _spill(self, tables: list[pa.Table]) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        self._runs.append([])
        for piece in _pieces(tables, PIECES_A_RUN):
            start = self._file.tell()
            with pa.ipc.new_stream(self._file, piece.schema) as writer:
                writer.write_table(piece)
            self._runs[-1].append((start, self._file.tell() - start))
        self._file.flush()

    def _read(self, run: list[tuple[int, int]]) -> Iterator[pa.Table]:
        assert self._file
        for start, length in run:
            yield pa.ipc.open_stream(os.pread(self._file.fileno(), length, start)).read_all()


def in_order(ts: np.ndarray) -> bool:
    return bool((ts[1:] >= ts[:-1]).all())


def join(tables: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(tables, promote_options="permissive")


def _sorted(table: pa.Table) -> pa.Table:
    ts = table["ts"].to_numpy()
    return table if in_order(ts) else table.take(np.argsort(ts, kind="stable"))


def _pieces(tables: list[pa.Table], count: int) -> Iterator[pa.Table]:
    if tables:
        table = _sorted(join(tables))
        rows = len(table) // count + 1
        for start in range(0, len(table), rows):
            yield table.slice(start, rows)


def _merge(runs: list[Iterator[pa.Table]]) -> Iterator[pa.Table]:
    heads = {run: head for run in runs if (head := next(run, None))}
    least = {run: len(head) for run, head in heads.items()}
    while heads:
        # No run can still hold a row before the earliest end among the heads.
        limiting = min(heads, key=lambda run: heads[run]["ts"][-1].as_py())
        frontier = heads[limiting]["ts"][-1].as_py()
        parts, ties = [], True
        for run, head in list(heads.items()):
            due = int(np.searchsorted(head["ts"].to_numpy(), frontier, "right" if ties else "left"))
            ties &= run is not limiting  # a later run's ties wait for those still in this one
            if due:
                parts.append(head[:due])
                rest = head[due:]
                if len(rest) < least[run] and (more := next(run, None)):
                    rest = join([rest, more])
                heads[run] = rest
                if not rest:
                    del heads[run]
        yield _sorted(join(parts))
