"""The variants of one suite, such as its models or prompts, side by side."""

from dataclasses import dataclass

from pytest_agentgate.model.metrics import Effort, Estimate


@dataclass(slots=True)
class Variant:
    # Its parameters, as in the suite's name.
    name: str
    cases: int
    pass_rate: float | None
    mean_score: float | None
    effort: Effort
    # Less the first variant's, over the cases that both graded, with 95% intervals.
    pass_rate_change: Estimate | None = None
    score_change: Estimate | None = None


@dataclass(slots=True)
class VariantTable:
    suite: str
    variants: list[Variant]
