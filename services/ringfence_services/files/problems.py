"""What a reader skipped or had to assume. Nothing is dropped in silence."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from ringfence_schemas.errors import InputError

SHOWN = 10
# Past both of these the file is taken to be misread, not merely dirty.
TOLERATED_ROWS, TOLERATED_SHARE = 5, 0.1
HOPELESS_ROWS = 10_000
ONE_DOCUMENT = "this is one JSON document; write a row a line, as jq -c '.[]' does"


def quoted(value: object, limit: int = 60) -> str:
    """A value from a file, short and safe to print on a terminal."""
    text = str(value)
    return repr(text[:limit] + "..." if len(text) > limit else text)


def listed(names: Sequence[str], limit: int = 8) -> str:
    return ", ".join([*map(quoted, names[:limit]), *(["..."] if len(names) > limit else [])])


class Problems:
    def __init__(self, path: str | Path, unit: str = "line") -> None:
        self.path = path
        self.unit = unit  # binary formats count rows
        self.notes: list[str] = []
        self.recount()

    def recount(self) -> None:
        self.kept = 0
        self.skipped = 0
        self._examples: list[tuple[int, str]] = []

    @property
    def examples(self) -> list[str]:
        return [f"{self.unit} {line}: {why}" for line, why in self._examples]

    def error(self, cause: str, line: int | None = None) -> InputError:
        where = "" if line is None else f", {self.unit} {line}"
        return InputError(f"{self.path}{where}: {cause}")

    def note(self, text: str) -> None:
        if text not in self.notes and len(self.notes) < SHOWN:
            self.notes.append(text)

    def skip(self, line: int, why: str, count: int = 1) -> None:
        self.skipped += count
        self._examples = sorted([*self._examples, (line, why)])[:SHOWN]

    def check(self, *, finished: bool) -> None:
        """Refuse a file of which too little could be read for a result to mean anything."""
        total = self.kept + self.skipped
        if finished:
            tolerated = max(TOLERATED_ROWS, TOLERATED_SHARE * total) if self.kept else 0
        else:
            tolerated = total if self.kept else HOPELESS_ROWS
        if self.skipped > tolerated:
            first = "\n  ".join(self.examples[:3])
            raise self.error(f"{self.skipped:,} of {total:,} rows cannot be read:\n  {first}")

    def show(self) -> None:
        for note in self.notes:
            print(f"{self.path}: {note}", file=sys.stderr)
        if self.skipped:
            total = self.kept + self.skipped
            heading = f"{self.path}: skipped {self.skipped:,} of {total:,} rows:"
            more = ["..."] if self.skipped > len(self._examples) else []
            print(heading, *self.examples, *more, sep="\n  ", file=sys.stderr)


class Screen:
    """The rows of one block that are still good. A row is counted for its first fault only."""

    def __init__(self, lines: np.ndarray, problems: Problems) -> None:
        self.lines = lines
        self.problems = problems
        self.good = np.ones(len(lines), bool)

    def reject(self, bad: np.ndarray, why: Callable[[int], str]) -> None:
        rows = np.flatnonzero(bad & self.good)
        self.good[rows] = False
        for row in rows[:SHOWN].tolist():
            self.problems.skip(int(self.lines[row]), why(row))
        self.problems.skipped += len(rows[SHOWN:])

    def error(self, row: int, cause: str) -> InputError:
        return self.problems.error(cause, int(self.lines[row]))

    def keep(self, columns: Mapping[str, pa.Array]) -> pa.Table:
        self.problems.kept += int(self.good.sum())
        self.problems.check(finished=False)
        table = pa.table(columns)
        return table if self.good.all() else table.filter(self.good)
