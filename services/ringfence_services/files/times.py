"""Timestamps in their many spellings, as seconds since the epoch."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from ringfence_services.files.blocks import as_text, is_number
from ringfence_services.files.problems import Screen, quoted

DateOrder = Literal["dmy", "mdy"]

LATEST = datetime(2200, 1, 1, tzinfo=UTC).timestamp()
SPREADSHEET_DAYS = (36_526, 55_000)  # the years 2000 to 2050, as a spreadsheet counts them

_COMPACT = {"%Y%m%d": 2e7, "%Y%m%d%H%M%S": 2e13}  # as epochs: 1970, and past 2600
_EPOCH = re.compile(r"[+-]?\d+([.,]\d*)?")
_SHORT_DATE = re.compile(r"(\d\d?)([./-])(\d\d?)\2\d{2,4}\b")
_WEB_LOG = re.compile(r"^\[?(\d+/[A-Za-z]{3}/\d{4}):(.*?)\]?$")
_POSIX_ZONE = re.compile(r"(?:GMT|UTC)(?=[+-]\d)")  # which dateutil would read with the other sign
_ZONE_REMARK = re.compile(r"(?<=[+-]\d{4}) (?:\(.*\)|[A-Z]{3,5})$|\[[\w/+-]+\]$")


class TimeReader:
    """Reads one file's `ts` column. A time without a zone is UTC, never the local time."""

    def __init__(self, order: DateOrder | None = None) -> None:
        self.order = order
        self._zoned: set[bool] = set()

    def read(self, column: pa.Array, screen: Screen) -> np.ndarray:
        seconds = self._seconds(column, screen)
        screen.reject(
            ~((seconds >= 0) & (seconds < LATEST)),
            lambda row: (
                f"ts is {quoted(as_text(column[row : row + 1])[0].as_py() or '')}; "
                "expected a time like 2027-01-03T10:00:00Z, or an epoch"
            ),
        )
        if len(self._zoned) > 1:
            screen.problems.note("some times have a zone and some do not; those are read as UTC")
        if ((seconds > SPREADSHEET_DAYS[0]) & (seconds < SPREADSHEET_DAYS[1])).all():
            screen.problems.note(
                "ts is read as seconds since 1970; if it holds a spreadsheet's day numbers, "
                "format the column as a date and export it again"
            )
        return seconds

    def _seconds(self, column: pa.Array, screen: Screen) -> np.ndarray:
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            return _from_timestamps(column)
        if is_number(column):
            return _from_epochs(column.cast(pa.float64(), safe=False))
        text = pc.utf8_trim_whitespace(as_text(column))
        for kind in (pa.float64(), pa.timestamp("ns", "UTC"), pa.timestamp("ns")):
            try:
                text[:1].cast(kind)  # a cast that fails is slow
                typed = text.cast(kind)
            except pa.ArrowInvalid:
                continue
            if is_number(typed):
                return _from_epochs(typed)
            self._zoned.add(kind.tz is not None)
            return _from_timestamps(typed)
        distinct = text.fill_null("").dictionary_encode()
        spellings, places = distinct.dictionary.to_pylist(), distinct.indices.to_numpy()
        self._settle_order(spellings, places, screen)
        return np.array([self._parse(spelling) for spelling in spellings])[places]

    def _settle_order(self, spellings: list[str], places: np.ndarray, screen: Screen) -> None:
        doubtful = None
        for place, spelling in enumerate(() if self.order else spellings):
            if date := _SHORT_DATE.match(spelling):
                first, second = int(date[1]), int(date[3])
                if first > 12 or second > 12 or date[2] == ".":
                    self.order = "mdy" if second > 12 else "dmy"
                    return
                if first != second and doubtful is None:
                    doubtful = place
        if doubtful is not None:
            raise screen.error(
                int(np.argmax(places == doubtful)),
                f"{quoted(spellings[doubtful])} could be day first or month first; "
                "pass --date-order dmy or --date-order mdy",
            )

    def _parse(self, text: str) -> float:
        if _EPOCH.fullmatch(text):
            return float(_from_epochs(pa.array([float(text.replace(",", "."))]))[0])
        try:
            try:
                moment = datetime.fromisoformat(text)
            except ValueError:
                moment = self._parse_loosely(text)
            self._zoned.add(moment.tzinfo is not None)
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError, ArithmeticError:
            return np.nan

    def _parse_loosely(self, text: str) -> datetime:
        text = _ZONE_REMARK.sub("", _POSIX_ZONE.sub("", _WEB_LOG.sub(r"\1 \2", text[:100])))
        short = _SHORT_DATE.match(text)
        day_first = short is not None and self.order == "dmy"
        # A missing year comes from the default, which is out of range.
        moment = parser.parse(text, default=datetime.min, dayfirst=day_first, tzinfos=_zone)
        if short and moment.day != int(short[1 if day_first else 3]):
            raise ValueError("day and month are not in the file's order")
        return moment


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError("abbreviations such as CST or IST name several zones")
    return offset


def _from_timestamps(column: pa.Array) -> np.ndarray:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"), safe=False)
    ticks = column.cast(pa.int64()).fill_null(-1).to_numpy()
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.type.unit]
    return _to_microseconds(ticks / per_second)


def _from_epochs(column: pa.Array) -> np.ndarray:
    """Seconds, milliseconds, microseconds or nanoseconds: for any date since 1974, size tells."""
    values = column.to_numpy(zero_copy_only=False)
    for layout, year_2000 in _COMPACT.items():
        if ((values > year_2000) & (values < 1.1 * year_2000)).all():
            with suppress(pa.ArrowInvalid):
                return _from_timestamps(pc.strptime(as_text(column.cast(pa.int64())), layout, "s"))
    return _to_microseconds(values / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], values))


def _to_microseconds(seconds: np.ndarray) -> np.ndarray:
    """So that one instant is one number, whichever way it was spelled."""
    return np.round(np.clip(seconds, -1, LATEST), 6)
