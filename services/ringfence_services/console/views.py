"""What the console and the scan's report both show."""

from collections.abc import Mapping
from typing import NamedTuple

from markupsafe import Markup

from ringfence.report import CoalitionReport
from ringfence_services.console.charts import COLOURS, Points, line_chart


class Summary(NamedTuple):
    """A coalition's line in a table."""

    id: str
    status: str
    size: int
    rows: int | None
    equivalent: float | None
    knowledge: float | None
    family: str | None
    kinds: list[str]

    @classmethod
    def of(cls, c: CoalitionReport) -> Summary:
        kinds: list[str] = sorted({evidence.kind for evidence in c.evidence})
        size = len(c.members)
        return cls(c.id, c.status, size, c.rows, c.equivalent, c.knowledge, c.family, kinds)


def knowledge_chart(curves: Mapping[str, Points], *, wide: bool = False, colour: int = 0) -> Markup:
    return line_chart(
        dict(list(curves.items())[:COLOURS]),
        x_label="time (UTC)",
        y_label="knowledge",
        x_scale="time",
        y_scale="percent",
        width=1080 if wide else 540,
        height=280 if wide else 210,
        first_colour=colour,
    )
