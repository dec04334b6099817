"""What a run records of its comparison with a baseline."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_agentgate.model.metrics import Estimate


@dataclass(slots=True)
class Difference:
    """Candidate minus baseline over paired cases, with a 95% interval."""

    scope: str
    metric: Literal["pass_rate", "score"]
    pairs: int
    baseline: float
    change: Estimate
    p_value: float
    # The p-value below which this difference counts as a regression.
    alpha: float
    regressed: bool


@dataclass(slots=True)
class CaseChange:
    suite: str
    id: str
    summary: str = ""


@dataclass(slots=True)
class Regression:
    """The comparison with a baseline."""

    baseline_runs: list[str]
    differences: list[Difference] = field(default_factory=list)
    # The least fall in pass rate that this many cases would catch four times in five.
    detectable_drop: float | None = None
    newly_failing: list[CaseChange] = field(default_factory=list)
    newly_fixed: list[CaseChange] = field(default_factory=list)
    new: list[CaseChange] = field(default_factory=list)
    removed: list[CaseChange] = field(default_factory=list)
    edited: list[CaseChange] = field(default_factory=list)
    # Loosened thresholds, dropped rules and deleted cases.
    callouts: list[str] = field(default_factory=list)
