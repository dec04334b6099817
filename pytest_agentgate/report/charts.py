"""Where a chart's marks go. Places are percentages, so that a chart fits any width."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import ceil, floor, log10

from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.model.regression import Difference
from pytest_agentgate.model.rollout import CanaryResult, ConvergeResult, Interval
from pytest_agentgate.report.lift_wording import interval_text

Spell = Callable[[float], str]
_MOST_TICKS = 5
_MOST_LABELS = 7


class Axis:
    """Runs between round numbers that hold all of `values`."""

    def __init__(self, values: Iterable[float | None], spell: Spell, least: float = 0) -> None:
        known = [value for value in values if value is not None] or [0.0]
        low, high = min(known), max(known)
        span = max(high - low, least, abs(high) * 1e-4) or 1.0
        power = 10.0 ** floor(log10(span / _MOST_TICKS))
        step = next(power * m for m in (1, 2, 5, 10, 20) if span <= power * m * _MOST_TICKS)
        first, last = floor(round(low / step, 9)), ceil(round(high / step, 9))
        if first == last:
            first, last = first - 1, last + 1
        self._low, self._high = first * step, last * step
        self.ticks = [(self.place(n * step), spell(n * step)) for n in range(first, last + 1)]

    def place(self, value: float) -> float:
        return round(100 * (value - self._low) / (self._high - self._low), 2)


@dataclass(slots=True)
class ChartPoint:
    figure: Interval
    title: str
    # A class of the style sheet.
    look: str = ""


@dataclass(slots=True)
class Series:
    name: str
    # Each unbroken stretch, as SVG's `points`.
    lines: list[str] = field(default_factory=list)
    bands: list[str] = field(default_factory=list)
    dots: list[tuple[float, float, ChartPoint]] = field(default_factory=list)


class LineChart:
    """Figures over labelled moments. A missing figure breaks its line or band."""

    def __init__(
        self, labels: Sequence[str], series: dict[str, list[ChartPoint]], axis: Axis
    ) -> None:
        self.axis = axis
        self._xs = [round(100 * (n + 0.5) / len(labels), 2) for n in range(len(labels))]
        every = ceil(len(labels) / _MOST_LABELS)
        self.labels = list(zip(self._xs, labels, strict=True))[::-every]
        self.series = [self._series(name, points) for name, points in series.items()]

    def _series(self, name: str, points: Sequence[ChartPoint]) -> Series:
        series = Series(name)
        for line in self._stretches([(point.figure.estimate,) for point in points]):
            series.lines.append(" ".join(f"{x},{y}" for x, y in line))
        for band in self._stretches([(p.figure.low, p.figure.high) for p in points]):
            outline = [(x, low) for x, low, _ in band] + [(x, high) for x, _, high in band[::-1]]
            series.bands.append(" ".join(f"{x},{y}" for x, y in outline))
        for x, point in zip(self._xs, points, strict=True):
            if point.figure.estimate is not None:
                series.dots.append((x, self._y(point.figure.estimate), point))
        return series

    def _stretches(self, rows: Sequence[tuple[float | None, ...]]) -> list[list[tuple[float, ...]]]:
        placed = zip(self._xs, rows, strict=True)
        return [
            [(x, *(self._y(v) for v in values if v is not None)) for x, values in stretch]
            for missing, stretch in groupby(placed, key=lambda row: None in row[1])
            if not missing
        ]

    def _y(self, value: float) -> float:
        return round(100 - self.axis.place(value), 2)


def change_axis(differences: Sequence[Difference]) -> Axis:
    ends = [end for d in differences for end in (d.change.low, d.change.high)]
    return Axis([-0.01, 0.01, *ends], lambda value: f"{100 * value:+g}" if value else "0")


def trend(history: Sequence[RunRecord]) -> LineChart:
    def point(run: RunRecord, name: str, value: float | None) -> ChartPoint:
        state = [run.decision, "partial"] if run.partial else [run.decision]
        about = ", ".join([*state, run.run_id])
        title = "" if value is None else f"{name} {value:.1%}: {about}"
        return ChartPoint(Interval(value), title, " ".join(state))

    series = {
        "pass rate": [point(run, "pass rate", run.metrics.pass_rate) for run in history],
        "mean score": [point(run, "mean score", run.metrics.mean_score) for run in history],
    }
    values = [point.figure.estimate for points in series.values() for point in points]
    one_day = len({run.started[:10] for run in history}) == 1
    labels = [run.started[11:16] if one_day else run.started[5:10] for run in history]
    return LineChart(labels, series, Axis([1, 0.8, *values], _share))


def lifts_are_relative(canary: CanaryResult) -> bool:
    """Against a control at zero there is no share, and lifts stay in the metric's unit."""
    return canary.lift.relative.estimate is not None


def lift_by_day(canary: CanaryResult) -> LineChart:
    relative = lifts_are_relative(canary)
    series: dict[str, list[ChartPoint]] = {}
    for bucket in dict.fromkeys(name for day in canary.days for name in day.lifts):
        series[bucket] = []
        for day in canary.days:
            lift = day.lifts.get(bucket)
            figure = Interval() if lift is None else lift.relative if relative else lift
            text = interval_text(figure, "+.1%") if relative else interval_text(figure)
            series[bucket].append(ChartPoint(figure, f"{bucket}, up to {day.day}: {text}"))
    values = [p.figure.estimate for points in series.values() for p in points]
    # The first days' intervals are so wide that they would flatten the rest; they may overflow.
    settled = [p.figure for points in series.values() for p in points[len(points) // 4 :]]
    values += [end for figure in settled for end in (figure.low, figure.high)]
    axis = Axis([0, *values], _signed_share if relative else _amount)
    return LineChart([day.day for day in canary.days], series, axis)


def level_by_day(canary: CanaryResult) -> LineChart:
    def point(bucket: str, day: str, level: float | None) -> ChartPoint:
        return ChartPoint(
            Interval(level), f"{bucket}, {day}: {interval_text(Interval(level), ',.6g')}"
        )

    series = {
        bucket: [point(bucket, day.day, day.levels.get(bucket)) for day in canary.days]
        for bucket in canary.levels
    }
    values = [level for day in canary.days for level in day.levels.values()]
    return LineChart([day.day for day in canary.days], series, Axis(values, _amount))


def clean_set_by_day(converge: ConvergeResult) -> LineChart:
    points = [
        ChartPoint(Interval(lift), f"{day}: {interval_text(Interval(lift), '+.1%')}")
        for day, lift in converge.combined.items()
    ]
    axis = Axis([0, converge.min_lift, *converge.combined.values()], _signed_share)
    return LineChart(list(converge.combined), {"Clean Set": points}, axis)


def _share(value: float) -> str:
    return f"{100 * value:g}%"


def _signed_share(value: float) -> str:
    return f"{100 * value:+g}%" if value else "0"


def _amount(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1e5 else f"{value:,.6g}"
