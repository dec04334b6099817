"""What a run records of its judges."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_agentgate.model.metrics import Estimate


@dataclass(slots=True)
class JudgeInfo:
    model: str
    # Of the model and its options.
    fingerprint: str
    # The optional request fields that the endpoint accepted; empty if no call was needed.
    sent: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class JudgeFigures:
    """How a judge did on pairs or gold labels. Rates carry a 95% interval."""

    cases: int
    rates: dict[str, Estimate]
    kappa: float | None = None
    # How many cases are labelled "pass", and how many "fail". Pairs have no such sides.
    labels: dict[str, int] | None = None


@dataclass(slots=True)
class PanelStep:
    """One member of a panel, and the panel that it and the members before it make."""

    member: str
    own_accuracy: Estimate
    # The share of cases that they agree on, and their accuracy on those.
    coverage: Estimate
    accuracy: Estimate | None


@dataclass(slots=True)
class JudgeReport:
    overall: JudgeFigures
    # In plain words, such as "consistent and wrong".
    findings: list[str] = field(default_factory=list)
    splits: dict[str, JudgeFigures] = field(default_factory=dict)
    criteria: dict[str, JudgeFigures] = field(default_factory=dict)
    # Case ids, the worst disagreement first.
    worst: list[str] = field(default_factory=list)
    panel: list[PanelStep] = field(default_factory=list)


@dataclass(slots=True)
class QualificationStatus:
    rubric: str
    mode: Literal["scoring", "pairwise"]
    status: Literal["qualified", "unqualified", "stale", "missing"]
    message: str
    date: str | None = None
