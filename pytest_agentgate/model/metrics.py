"""The figures of a suite or a run."""

from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Estimate:
    value: float
    low: float
    high: float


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
    judge_accuracy: float | None = None
    position_consistency: float | None = None
    win_rate: float | None = None
    business_lift: dict[str, Any] | None = None
