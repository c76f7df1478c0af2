"""Line and bar charts as inline SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import numpy as np
from markupsafe import Markup

from ringfence_services.console.pages import number, render

Scale = Literal["linear", "log", "time", "percent"]
Points = Sequence[tuple[float, float]]

COLOURS = 8
MOST_POINTS = 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 24, 24, 42
_TIME_STEPS = (
    *(1, 5, 15, 30),
    *(60 * minutes for minutes in (1, 2, 5, 15, 30)),
    *(3600 * hours for hours in (1, 3, 6, 12, 24, 48, 168)),
)


class _Axis(NamedTuple):
    place: Callable[[float], float]
    ticks: list[tuple[float, str]]  # position and text


def line_chart(
    series: Mapping[str, Points],
    *,
    x_label: str,
    y_label: str,
    x_scale: Scale = "linear",
    y_scale: Scale = "linear",
    y_range: tuple[float, float] | None = None,
    width: int = 640,
    height: int = 280,
    first_colour: int = 0,
) -> Markup:
    """Points that cannot be drawn are left out. The y axis includes 0 unless told otherwise."""
    drawn = {name: _drawable(points, x_scale, y_scale) for name, points in series.items()}
    everything = np.concatenate([np.zeros((0, 2)), *drawn.values()])
    if not len(everything):
        return Markup('<p class="empty">Nothing has been measured yet.</p>')
    (x_low, y_low), (x_high, y_high) = everything.min(0), everything.max(0)
    y_range = y_range or (y_low if y_scale == "log" else min(y_low, 0), y_high)
    x = _axis(x_low, x_high, x_scale, _LEFT, width - _RIGHT, width // 110, widen=False)
    y = _axis(*y_range, y_scale, height - _BOTTOM, _TOP, 5, widen=True)
    lines = [
        (name, (first_colour + i) % COLOURS, [(x.place(a), y.place(b)) for a, b in points.tolist()])
        for i, (name, points) in enumerate(drawn.items())
        if len(points)
    ]
    box = _LEFT, _TOP, width - _RIGHT, height - _BOTTOM
    labels = {"x_label": x_label, "y_label": y_label, "width": width, "height": height}
    return Markup(render("lines.html", lines=lines, x=x, y=y, box=box, **labels))


def bar_chart(
    bars: Mapping[str, float], *, most: float | None = None, text: Callable[[float], str] = number
) -> Markup:
    most = most or max(bars.values(), default=0) or 1
    rows = [(name, value / most, text(value)) for name, value in bars.items()]
    return Markup(render("bars.html", bars=rows))


def _drawable(points: Points, x_scale: Scale, y_scale: Scale) -> np.ndarray:
    array = np.array(points, float).reshape(-1, 2)
    least = [0 if scale == "log" else -np.inf for scale in (x_scale, y_scale)]
    array = array[(np.isfinite(array) & (array > least)).all(axis=1)]
    return array[np.linspace(0, len(array) - 1, min(len(array), MOST_POINTS)).round().astype(int)]


def _axis(
    low: float, high: float, scale: Scale, start: int, end: int, count: int, *, widen: bool
) -> _Axis:
    """`widen` moves the ends out to the nearest ticks."""
    straighten = math.log10 if scale == "log" else float
    low, high = straighten(low), straighten(high)
    if high - low < 1e-9 * max(abs(high), 1) or (scale == "time" and high - low < 2):
        high = low + 2 if scale == "time" else low + max(abs(low), 1)
    step = _step((high - low) / count, scale)
    if widen or (scale == "log" and high - low < 1.5):
        low, high = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step

    def position(straight: float) -> float:
        return round(start + (straight - low) / (high - low) * (end - start), 1)

    marks = np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1) * step
    ticks = [(position(mark), _tick(mark, step, scale)) for mark in marks.tolist()]
    return _Axis(lambda value: position(straighten(value)), ticks)


def _step(rough: float, scale: Scale) -> float:
    if scale == "log":
        return math.ceil(rough)
    if scale == "time":
        weeks = math.ceil(rough / _TIME_STEPS[-1]) * _TIME_STEPS[-1]
        return next((step for step in _TIME_STEPS if step >= rough), weeks)
    decade = 10 ** math.floor(math.log10(rough))
    return next(factor * decade for factor in (1, 2, 5, 10) if factor * decade >= rough * 0.999)


def _tick(mark: float, step: float, scale: Scale) -> str:
    if scale == "time":
        pattern = "%H:%M:%S" if step < 60 else "%H:%M" if mark % 86_400 else "%d %b"
        return datetime.fromtimestamp(mark, UTC).strftime(pattern)
    if scale == "percent":
        return f"{mark * 100:g}%"
    value = 10**mark if scale == "log" else mark
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e7 else f"{value:g}"
