"""What each way of grading must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from pytest_agentgate.grading.case_rubrics import rubrics_for
from pytest_agentgate.grading.rubrics import LoadedRubric
from pytest_agentgate.grading.rule_results import apply_rules
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.modes import Mode
from pytest_agentgate.model.plan import RubricInfo
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.trial.trial import Trial


class NoGrade(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class Undecided(Exception):
    """The rule of a criterion is unknown, so the rubric has no score."""

    def __init__(self, results: list[RuleResult]) -> None:
        self.results = results


class ExpectedCalls(NamedTuple):
    """Judge calls that grading one trial would make, for the dry run."""

    calls: int
    prompt_tokens: int
    # How many grades each reply holds.
    grades: int


@dataclass
class Grader(ABC):
    """Grades a run whose hard rules hold."""

    mode: ClassVar[Mode]
    rubrics: list[LoadedRubric]

    @abstractmethod
    async def grade(self, trial: Trial, run: Run, rules: list[RuleResult]) -> Verdict:
        """Raises `NoGrade`, `Undecided`, or `CallError` where the judge gave no answer."""

    @abstractmethod
    def expected_calls(self, case: Case) -> Iterator[ExpectedCalls]: ...

    def for_case(self, case: Case) -> Self:
        """With the case's fields in the criteria that name them, and with its own criteria."""
        return replace(self, rubrics=rubrics_for(case, self.rubrics))

    def prepared(self, case: Case) -> Case:
        """The case as it is to be graded. A row that can't be is refused here, before any call."""
        return case

    def stored_answer(self, case: Case) -> Any:
        """What stands in for the agent's answer, in a mode that calls no agent."""
        return None

    def described(self) -> list[RubricInfo]:
        return [loaded.info(for_pairs=self.mode.compares_pairs) for loaded in self.rubrics]

    @property
    def has_judge_function(self) -> bool:
        return False


async def coded_criteria(loaded: LoadedRubric, trial: Trial, run: Run) -> dict[str, RuleResult]:
    """The results of the criteria that code scores, by id."""
    results, fault = await apply_rules(loaded.rules.values(), trial, run, scoring=True)
    if fault:
        raise NoGrade(fault)
    by_id = dict(zip(loaded.rules, results, strict=True))
    if any(result.status == "unknown" for result in results):
        critical = {criterion.id for criterion in loaded.rubric.criteria if criterion.critical}
        # A critical criterion that is known to fail decides the case all the same.
        if not any(by_id[name].status == "fail" for name in critical & by_id.keys()):
            raise Undecided([result for result in results if result.status == "unknown"])
    return by_id
