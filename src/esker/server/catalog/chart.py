"""Lays out a chart over time. Places are percentages of the plot, so it fits any width and its text keeps its size."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from esker.server.catalog.axes import time_ticks, value_ticks
from esker.server.uploads.profile import ChartPoint, FieldChart, Series, TimeCharts

# A line with no more points than this has each of them marked.
_MARKED_POINTS = 40
_ADVERBS = {"year": "yearly", "half": "half-yearly", "quarter": "quarterly", "month": "monthly", "week": "weekly"}


@dataclass(frozen=True)
class ChartLine:
    """`path` and `dots` are SVG paths in a square of 100 by 100."""

    label: str
    points: tuple[ChartPoint, ...]
    path: str
    dots: str


@dataclass(frozen=True)
class Plot:
    """`drawn` of the lines' `values` are points. A tick is its place and its label."""

    field: str
    lines: list[ChartLine]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    first: str
    last: str
    drawn: int
    values: int
    has_gaps: bool


def plots_of(charts: TimeCharts) -> list[Plot]:
    return [_plot(chart, charts.mixed) for chart in charts.charts]


def _plot(chart: FieldChart, mixed: bool) -> Plot:
    points = [point for series in chart.series for point in series.points]
    first, last = min(points, key=lambda point: point.instant), max(points, key=lambda point: point.instant)
    values = [Decimal(point.value) for point in points if point.value is not None]
    ticks = value_ticks(min(values), max(values))
    bottom, top = ticks[0][0], ticks[-1][0]

    def x(instant: int) -> float:
        return round(100 * (instant - first.instant) / (last.instant - first.instant), 2)

    def y(value: Decimal) -> float:
        return round(float(100 * (top - value) / (top - bottom)), 2)

    def place(point: ChartPoint) -> str:
        return f"{x(point.instant):g} {y(Decimal(point.value or 0)):g}"

    # Ticks are no finer than the points, so that yearly figures are not labelled with months.
    least_step = min(b.instant - a.instant for series in chart.series for a, b in pairwise(series.points))
    return Plot(
        field=chart.field,
        lines=[_line(series, _label(series, mixed) or chart.field, place) for series in chart.series],
        x_ticks=[(x(instant), label) for instant, label in time_ticks(first.instant, last.instant, least_step)],
        y_ticks=[(y(value), label) for value, label in ticks],
        first=first.time,
        last=last.time,
        drawn=len(values),
        values=sum(series.values for series in chart.series),
        has_gaps=any(len(_unbroken(series)) > 1 for series in chart.series),
    )


def _label(series: Series, mixed: bool) -> str:
    return " · ".join([*series.names, *([_ADVERBS[series.frequency]] if mixed else [])])


def _line(series: Series, label: str, place: Callable[[ChartPoint], str]) -> ChartLine:
    runs = _unbroken(series)
    path = "".join("M" + "L".join(map(place, run)) for run in runs if len(run) > 1)
    marked = [point for run in runs if len(run) == 1 or len(series.points) <= _MARKED_POINTS for point in run]
    return ChartLine(label, series.points, path, "".join(f"M{place(point)}h0" for point in marked))


def _unbroken(series: Series) -> list[list[ChartPoint]]:
    """The runs of points that are joined. A null ends one, and so does a long stretch without rows."""
    runs: list[list[ChartPoint]] = [[]]
    for point in series.points:
        if point.value is None or (runs[-1] and point.instant - runs[-1][-1].instant > series.longest_step):
            runs.append([])
        if point.value is not None:
            runs[-1].append(point)
    return [run for run in runs if run]
