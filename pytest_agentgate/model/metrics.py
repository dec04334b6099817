"""The figures of a suite or a run."""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(slots=True)
class Effort:
    """What one trial takes of the agent, apart from the judge. None where it is not known."""

    latency_p50: float | None = None
    latency_p95: float | None = None
    mean_tokens: float | None = None
    mean_cost: float | None = None


@dataclass(slots=True)
class Metrics:
    """None where not measured."""

    rule_pass_rate: float | None = None
    pass_rate: float | None = None
    mean_score: float | None = None
    error_rate: float | None = None
    pass_hat_k: dict[str, float] | None = None
    pass_at_k: dict[str, float] | None = None
    # The pass rate, corrected for the judge's errors by the labels on a random sample.
    corrected_pass_rate: Estimate | None = None
    # Of the agent alone: seconds, tokens and money for one trial, then the cost of all of them.
    latency_p50: float | None = None
    latency_p95: float | None = None
    mean_tokens: float | None = None
    mean_cost: float | None = None
    agent_cost: float | None = None
    judge_accuracy: float | None = None
    position_consistency: float | None = None
    win_rate: float | None = None
    business_lift: dict[str, Any] | None = None
