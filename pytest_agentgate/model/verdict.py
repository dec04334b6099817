"""How one trial of one case was graded."""

from dataclasses import dataclass, field
from typing import Literal

from pytest_agentgate.common.errors import is_outage
from pytest_agentgate.model.grades import (
    Agreement,
    CriterionResult,
    PairResult,
    RubricResult,
)
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.strength import RunStrength
from pytest_agentgate.model.vocabulary import CaseDecision

# "live": the agent's code ran. "recorded": the dataset holds the run. The others: a recording does.
Origin = Literal["live", "recorded", "replay", "regrade"]
Culprit = Literal["agent", "rule", "judge", "fixture", "test", "worker"]


@dataclass(slots=True)
class Fault:
    """Why there is no grade."""

    culprit: Culprit
    message: str
    traceback: str = ""
    # "outage" where a service was out of reach, and "no_answer" where the agent gave none.
    kind: Literal["outage", "no_answer", "other"] = "other"

    @classmethod
    def of(cls, culprit: Culprit, error: BaseException) -> "Fault":
        outage = is_outage(error, any_timeout=False)
        return cls(culprit, str(error), kind="outage" if outage else "other")


@dataclass(slots=True)
class Verdict:
    """How one trial was graded.

    Example:
        def test_support(verdict):
            assert verdict.criteria["privacy"].score == 1
    """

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
    # How the run was come by. None in a record of format 1.
    origin: Origin | None = None
    # A digest of the state of the code that made the run, where that is known.
    code: str | None = None
    # What came of damaging the run, where the suite's strength is measured.
    strength: RunStrength | None = None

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
