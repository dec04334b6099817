"""How one trial of one case was graded."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_agentgate.model.run import Run
from pytest_agentgate.model.vocabulary import CaseDecision, Dimension, Layer

Pick = Literal["first", "second", "tie"]
Culprit = Literal["agent", "rule", "judge", "fixture", "test", "worker"]


@dataclass(slots=True)
class RuleResult:
    name: str
    status: Literal["pass", "fail", "error"]
    layer: Layer
    dimension: Dimension
    message: str = ""
    expected: str | None = None
    actual: str | None = None
    step: int | None = None


@dataclass(slots=True)
class Quote:
    text: str
    # Where code found it: 0 is the input, and None means that the judge invented it.
    step: int | None


@dataclass(slots=True)
class CriterionResult:
    id: str
    # The lower median of the samples' bands.
    band: int
    # The mean of the samples' bands, scaled to 0..1.
    score: float
    weight: float
    critical: bool
    judged: bool
    layer: Layer
    dimension: Dimension
    explanation: str = ""
    evidence: list[Quote] = field(default_factory=list)


@dataclass(slots=True)
class RubricResult:
    name: str
    version: str
    decision: CaseDecision
    hard: bool
    score: float
    min_score: float
    criteria: list[CriterionResult]
    summary: str = ""
    evidence_coverage: float = 1.0
    sample_scores: list[float] = field(default_factory=list)
    # The standard deviation of `sample_scores`.
    spread: float = 0.0
    scenario_type: str | None = None


@dataclass(slots=True)
class Comparison:
    """One judgement of a pair. With `swapped`, the other run was shown first."""

    round: int
    swapped: bool
    pick: Pick
    reason: str = ""

    @property
    def won(self) -> bool:
        """Whether the verdict's own run (the chosen one, or the candidate) was picked."""
        return self.pick == ("second" if self.swapped else "first")


@dataclass(slots=True)
class PairResult:
    # The rejected run, or the baseline's.
    other: Run
    comparisons: list[Comparison]


@dataclass(slots=True)
class Agreement:
    """The rubric's grade of a labelled case, beside the label."""

    # None where the label gives bands for too few criteria to imply a pass or a fail.
    gold_pass: bool | None
    judged: CaseDecision
    gold_bands: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class Fault:
    """Why there is no grade."""

    culprit: Culprit
    message: str
    traceback: str = ""


@dataclass(slots=True)
class Verdict:
    decision: CaseDecision
    summary: str = ""
    hard: bool = False
    final_score: float | None = None
    raw_weighted_score: float | None = None
    run: Run | None = None
    rules: list[RuleResult] = field(default_factory=list)
    rubrics: list[RubricResult] = field(default_factory=list)
    pair: PairResult | None = None
    agreement: Agreement | None = None
    error: Fault | None = None

    @property
    def passed(self) -> bool:
        return self.decision == "pass"

    @property
    def criteria(self) -> dict[str, CriterionResult]:
        """The criteria of all rubrics, by id."""
        return {result.id: result for rubric in self.rubrics for result in rubric.criteria}

    @property
    def earned(self) -> float:
        """The score that counts towards a mean: doubt and errors earn nothing."""
        return (self.final_score or 0.0) if self.decision in ("pass", "fail") else 0.0

    @classmethod
    def broken(cls, fault: Fault, run: Run | None = None) -> "Verdict":
        return cls("error", f"{fault.culprit} error: {fault.message}", run=run, error=fault)
