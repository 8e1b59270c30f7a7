"""Lays out a chart over time. Places are percentages of the plot, so it fits any width and its text keeps its size."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from esker.server.catalog.axes import DAY, time_ticks, value_ticks
from esker.server.uploads.profile import ChartPoint, FieldChart, Series, TimeCharts

# If no line has more points than this, each is marked.
_MARKED_POINTS = 40
_ADVERBS = {"year": "yearly", "half": "half-yearly", "quarter": "quarterly", "month": "monthly", "week": "weekly"}
_FEWEST_DAYS = {"year": 365, "half": 181, "quarter": 90, "month": 28, "week": 7, "": 1}


@dataclass(frozen=True)
class ChartLine:
    """`path` and `dots` are SVG paths in a square of 100 by 100, and `places` how far along each point lies."""

    label: str
    points: tuple[ChartPoint, ...]
    places: list[float]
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
    bottom, top, ticks = _value_axis(min(values), max(values))

    def x(instant: int) -> float:
        return round(100 * (instant - first.instant) / (last.instant - first.instant), 2)

    def y(value: Decimal) -> float:
        return round(float(100 * (top - value) / (top - bottom)), 2)

    def place(point: ChartPoint) -> str:
        return f"{x(point.instant):g} {y(Decimal(point.value or 0)):g}"

    marked = all(len(series.points) <= _MARKED_POINTS for series in chart.series)
    # Ticks are no finer than the times, so that years are not labelled with months, nor dates with hours.
    has_clock = first.time.endswith("Z")
    least_step = 0 if has_clock else DAY * min(_FEWEST_DAYS[series.frequency] for series in chart.series)
    return Plot(
        field=chart.field,
        lines=[_line(series, _label(series, mixed) or chart.field, x, place, marked) for series in chart.series],
        x_ticks=[(x(instant), label) for instant, label in time_ticks(first.instant, last.instant, least_step)],
        y_ticks=[(y(value), label) for value, label in ticks],
        first=first.time,
        last=last.time,
        drawn=len(values),
        values=sum(series.values for series in chart.series),
        has_gaps=any(len(_unbroken(series)) > 1 for series in chart.series),
    )


def _value_axis(low: Decimal, high: Decimal) -> tuple[Decimal, Decimal, list[tuple[Decimal, str]]]:
    """The axis' ends and ticks. A value just past a tick ends the axis, and does not add an almost empty step."""
    ticks = value_ticks(low, high)
    margin = (ticks[1][0] - ticks[0][0]) / 4
    if len(ticks) > 3 and ticks[1][0] - low <= margin and ticks[0][0]:
        ticks = ticks[1:]
    if len(ticks) > 3 and high - ticks[-2][0] <= margin and ticks[-1][0]:
        ticks = ticks[:-1]
    return min(low, ticks[0][0]), max(high, ticks[-1][0]), ticks


def _label(series: Series, mixed: bool) -> str:
    return " · ".join([*series.names, *([_ADVERBS[series.frequency]] if mixed else [])])


def _line(
    series: Series, label: str, x: Callable[[int], float], place: Callable[[ChartPoint], str], marked: bool
) -> ChartLine:
    runs = _unbroken(series)
    path = "".join("M" + "L".join(map(place, run)) for run in runs if len(run) > 1)
    dots = [point for run in runs if marked or len(run) == 1 for point in run]
    places = [x(point.instant) for point in series.points]
    return ChartLine(label, series.points, places, path, "".join(f"M{place(point)}h0" for point in dots))


def _unbroken(series: Series) -> list[list[ChartPoint]]:
    """The runs of points that are joined. A null ends one, and so does a long stretch without rows."""
    runs: list[list[ChartPoint]] = [[]]
    for point in series.points:
        if point.value is None or (runs[-1] and point.instant - runs[-1][-1].instant > series.longest_step):
            runs.append([])
        if point.value is not None:
            runs[-1].append(point)
    return [run for run in runs if run]
