"""The span of time that a report covers."""

from datetime import UTC, datetime
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta

from ringfence_schemas.errors import InputError
from ringfence_schemas.policy import DAY
from ringfence_services.history.literals import parse_time

END_OF_TIME = 1e12
WITHIN = "ts >= {since:Float64} AND ts < {until:Float64}"
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


class Window(NamedTuple):
    since: float = 0.0
    until: float = END_OF_TIME


class WindowSettings(msgspec.Struct, frozen=True, kw_only=True):
    on: Annotated[
        str, Meta(description="one UTC day: a date, today, yesterday, or the latest such weekday")
    ] = ""
    since: Annotated[str, Meta(description="start: a day as above, or an ISO 8601 time")] = ""
    until: Annotated[str, Meta(description="end, which is left out")] = ""

    def window(self, now: float) -> Window:
        if self.on and (self.since or self.until):
            raise InputError("--on cannot be combined with --since or --until")
        if self.on:
            start = _moment(self.on, now)
            return Window(start, start + DAY)
        since = _moment(self.since, now) if self.since else 0.0
        until = _moment(self.until, now) if self.until else END_OF_TIME
        if since >= until:
            raise InputError("--since must be before --until")
        return Window(since, until)


def _moment(text: str, now: float) -> float:
    today = datetime.fromtimestamp(now, UTC).weekday()
    days_ago = {"today": 0, "yesterday": 1}
    days_ago |= {name: (today - weekday) % 7 for weekday, name in enumerate(_WEEKDAYS)}
    if text.lower() in days_ago:
        return (now // DAY - days_ago[text.lower()]) * DAY
    return parse_time(text)
