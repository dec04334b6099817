"""Figures over the latest traces, and the alerts on them."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import exp
from statistics import fmean

from pytest_agentgate.common.storage import now
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.suite.file import OnlineSpec

# Drift is looked at again and again, so one look must very rarely find it by chance.
_CHANCE = 1e-4
_MOST_TOOLS = 20


@dataclass(slots=True)
class Sample:
    """What the figures need of one trace."""

    key: str
    passed: bool
    score: float
    tools: list[str]
    tool_errors: int
    # None where the judge was not asked.
    confidence: float | None
    answer_length: int

    @classmethod
    def of(cls, key: str, case: CaseRecord) -> "Sample":
        (verdict,) = case.trials
        run = verdict.run
        calls = run.tool_calls if run else []
        judged = [r for r in verdict.rubrics if any(c.judged for c in r.criteria)]
        firmness = [0.0 if r.decision == "needs_review" else r.evidence_coverage for r in judged]
        if verdict.error and verdict.error.culprit == "judge":
            firmness = [0.0]
        return cls(
            key,
            verdict.passed,
            verdict.earned,
            sorted(call.name for call in calls),
            sum(call.error is not None for call in calls),
            fmean(firmness) if firmness else None,
            len(run.text) if run else 0,
        )


# What may drift, and by what factor two values may differ and still count as equal.
_TRAITS: dict[str, tuple[Callable[[Sample], float], float]] = {
    "score": (lambda sample: sample.score, 1.02),
    "tool calls": (lambda sample: len(sample.tools), 1),
    "answer length": (lambda sample: sample.answer_length, 1.2),
}


@dataclass(slots=True)
class Figures:
    """None where not measured."""

    traces: int = 0
    pass_rate: float | None = None
    mean_score: float | None = None
    tool_error_rate: float | None = None
    judge_confidence: float | None = None
    drift: float | None = None
    # What has moved the most, and whether by more than chance explains.
    drift_of: str | None = None
    drift_is_certain: bool = False


@dataclass(slots=True)
class Alert:
    name: str
    state: str
    value: float
    limit: float
    message: str
    time: str = field(default_factory=now)


@dataclass(slots=True)
class Rolling:
    # Of the rules and rubrics that graded the samples.
    standard: str = ""
    # The first full window, with which later ones are compared.
    reference: list[Sample] = field(default_factory=list)
    latest: list[Sample] = field(default_factory=list)
    added: int = 0
    firing: dict[str, Alert] = field(default_factory=dict)
    # The value of `added` when each limit was last seen crossed.
    crossed_at: dict[str, int] = field(default_factory=dict)

    def add(self, sample: Sample, window: int, *, regraded: bool) -> None:
        if regraded:
            for samples in (self.reference, self.latest):
                samples[:] = [sample if old.key == sample.key else old for old in samples]
            return
        self.added += 1
        if len(self.reference) < window and len(self.reference) == self.added - 1:
            self.reference.append(sample)
        self.latest.append(sample)
        del self.latest[:-window]

    def figures(self, spec: OnlineSpec) -> Figures:
        latest = self.latest[-spec.window :]
        if not latest:
            return Figures()
        calls = sum(len(sample.tools) for sample in latest)
        judged = [sample.confidence for sample in latest if sample.confidence is not None]
        figures = Figures(
            len(latest),
            fmean([sample.passed for sample in latest]),
            fmean([sample.score for sample in latest]),
            sum(sample.tool_errors for sample in latest) / calls if calls else None,
            fmean(judged) if judged else None,
        )
        since = min(len(latest), self.added - len(self.reference))
        if since >= min(spec.min_traces, spec.window):
            _measure_drift(figures, self.reference, latest[-since:])
        return figures

    def changes(self, spec: OnlineSpec) -> Iterator[Alert]:
        """Alerts that start or end now. One ends after half a window within its limit."""
        figures = self.figures(spec)
        for name, limit in spec.alerts:
            side, _, measure = name.partition("_")
            value = getattr(figures, measure)
            if limit is None:
                self.firing.pop(name, None)
            if None in (limit, value):
                continue
            enough = min(spec.min_traces, spec.window)
            if figures.traces < enough and not _is_lost(name, value, limit, figures.traces, enough):
                continue
            excess = limit - value if side == "min" else value - limit
            crossed = round(excess, 9) > 0
            what = measure.replace("_", " ")
            if measure == "drift":
                crossed = crossed and figures.drift_is_certain
                what = f"drift of {figures.drift_of}"
            beyond = "below" if side == "min" else "above"
            relation = beyond if crossed else "back within"
            message = f"{what} {value:.3g} is {relation} {limit:g}"
            if crossed:
                self.crossed_at[name] = self.added
                if name not in self.firing:
                    self.firing[name] = Alert(name, "firing", value, limit, message)
                    yield self.firing[name]
            elif name in self.firing and self.added - self.crossed_at[name] >= spec.window / 2:
                del self.firing[name]
                yield Alert(name, "resolved", value, limit, message)


def _is_lost(name: str, mean: float, limit: float, traces: int, enough: int) -> bool:
    """Whether a mean stays below its limit even if all the traces still to come are perfect."""
    if name not in ("min_pass_rate", "min_mean_score"):
        return False
    return round(limit - (mean * traces + enough - traces) / enough, 9) > 0


def _measure_drift(figures: Figures, before: Sequence[Sample], after: Sequence[Sample]) -> None:
    """The largest Kolmogorov-Smirnov distance among the traits and the use of each tool."""
    distances = {
        name: _distance([read(s) for s in before], [read(s) for s in after], slack)
        for name, (read, slack) in _TRAITS.items()
    }
    old, new = (Counter(tool for s in group for tool in set(s.tools)) for group in (before, after))
    for tool, _ in (old + new).most_common(_MOST_TOOLS):
        distances[f"the use of {tool}"] = abs(old[tool] / len(before) - new[tool] / len(after))
    figures.drift_of = max(distances, key=distances.__getitem__)
    figures.drift = distances[figures.drift_of]
    size = len(before) * len(after) / (len(before) + len(after))
    # Smirnov's bound on the chance of such a distance, which is tight this far in the tail.
    figures.drift_is_certain = 2 * exp(-2 * size * figures.drift**2) < _CHANCE


def _distance(one: list[float], other: list[float], slack: float) -> float:
    one, other = sorted(one), sorted(other)
    return max(
        bisect_right(lower, point) / len(lower) - bisect_right(upper, point * slack) / len(upper)
        for lower, upper in ((one, other), (other, one))
        for point in set(lower)
    )
