"""What a rubric or a comparison made of one run."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_agentgate.model.run import Run
from pytest_agentgate.model.vocabulary import CaseDecision, Dimension, Layer

Pick = Literal["first", "second", "tie"]
# How a run came to be labelled: by lot among all runs, by lot among those that were not in doubt,
# or because it was in doubt.
Drawn = Literal["random", "spot_check", "doubtful"]
QuoteFlaw = Literal["not_the_agents", "too_short", "stitched", "skips_negation"]
_FLAWS: dict[QuoteFlaw, str] = {
    "not_the_agents": "not the agent's words",
    "too_short": "too short to show anything",
    "stitched": "stitched together from scraps",
    "skips_negation": "leaves out a negation",
}


@dataclass(slots=True)
class Quote:
    text: str
    # Where code found it: 0 is the input, and None means that the judge invented it.
    step: int | None

    @property
    def objection(self) -> str | None:
        """Why it is no evidence, in words."""
        return "invented" if self.step is None else None

    @property
    def supports(self) -> bool:
        return self.objection is None


@dataclass(slots=True)
class FlawedQuote(Quote):
    """It is in the run, and is no evidence all the same."""

    flaw: QuoteFlaw

    @property
    def objection(self) -> str:
        return _FLAWS[self.flaw]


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
    evidence: list[FlawedQuote | Quote] = field(default_factory=list)
    # Whether the rubric names its layer, which is otherwise a default and says nothing of a cause.
    locates: bool = False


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
    # The pick of each member of a panel that was asked.
    votes: dict[str, Pick] | None = None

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
    # A digest of the input and the run, which copies share.
    subject: str = ""
    drawn: Drawn = "random"
    # The decision of each member of a panel.
    votes: dict[str, CaseDecision] | None = None
    # True in calibration, where the case passes by agreeing. Elsewhere a label decides nothing.
    decides: bool = True
