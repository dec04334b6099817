"""Lifts in words."""

from pytest_agentgate.model.rollout import Interval, Lift


def interval_text(interval: Interval, style: str = "+,.4g") -> str:
    if interval.estimate is None:
        return "unknown"
    text = _number(interval.estimate, style)
    if interval.low is None or interval.high is None:
        return text
    return f"{text} [{_number(interval.low, style)}, {_number(interval.high, style)}]"


def lift_text(lift: Lift) -> str:
    if lift.relative.estimate is None:
        return interval_text(lift)
    return f"{interval_text(lift)}, or {interval_text(lift.relative, '+.1%')}"


def _number(value: float, style: str) -> str:
    return format(value, "+,.0f" if abs(value) >= 1000 and style.endswith("g") else style)
