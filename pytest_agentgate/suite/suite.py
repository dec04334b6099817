"""A suite that is ready to run: its cases loaded, and all else checked before any call."""

import inspect
from dataclasses import dataclass, field
from functools import cached_property

from pytest_agentgate.agents.script import simulates_user
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.text import listed
from pytest_agentgate.grading.mode import Grader
from pytest_agentgate.grading.rubrics import LoadedRubric
from pytest_agentgate.inputs.dataset import dataset_version
from pytest_agentgate.inputs.leaks import find_leaks
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.modes import PAIRWISE, Mode
from pytest_agentgate.model.plan import RuleInfo, SuitePlan
from pytest_agentgate.model.world import Mock
from pytest_agentgate.rules.base import Rule
from pytest_agentgate.suite.thresholds import Thresholds


@dataclass
class Suite:
    name: str
    rules: list[Rule]
    grader: Grader
    thresholds: Thresholds
    recorded: bool = False
    repeat: int = 1
    cases: list[Case] = field(default_factory=list)
    # The test's body calls the agent itself, and hands its output to `evaluate`.
    by_hand: bool = False
    # Where the test is defined in its file.
    line: int | None = None
    # For the cases that its caller brings. Those of a dataset have them already.
    mocks: tuple[Mock, ...] = ()
    strict_mocks: bool = False

    @property
    def mode(self) -> Mode:
        return self.grader.mode

    @property
    def rubrics(self) -> list[LoadedRubric]:
        return self.grader.rubrics

    @property
    def shared_rules(self) -> list[Rule]:
        """Those of all its cases: the gates' and the criteria's."""
        return [*self.rules, *(rule for loaded in self.rubrics for rule in loaded.rules.values())]

    @property
    def checks_anything(self) -> bool:
        """Whether something checks each case: the suite's rules and rubrics, or the row's own."""
        if self.rules or self.rubrics or self.grader.has_judge_function:
            return True
        # The originals then show that the agent answers at all when nothing is amiss.
        if any(case.derived for case in self.cases):
            return True
        return bool(self.cases) and not self.unchecked

    @property
    def unchecked(self) -> list[str]:
        """The ids of the cases that have no checks of their own."""
        return [
            case.id
            for case in self.cases
            if not case.skip and not all(r.rules or r.criteria for r in case.trials or (case,))
        ]

    @property
    def nothing_checks(self) -> str:
        """The message for a suite that leaves cases unchecked."""
        remedy = "add `hard_gate`, `soft_gate` or `rubric`"
        if len(self.unchecked) == sum(not case.skip for case in self.cases):
            return f"nothing checks the agent; {remedy}, or assert on `run`"
        return f"nothing checks {listed(self.unchecked)}; {remedy}, or give each row its own checks"

    @property
    def _rows(self) -> list[Case]:
        return [row for case in self.cases if not case.skip for row in case.trials or (case,)]

    @cached_property
    def needs_agent(self) -> bool:
        return not (self.recorded or self.by_hand or self.mode is PAIRWISE)

    @cached_property
    def needs_judge(self) -> bool:
        simulates = self.needs_agent and any(simulates_user(c) for c in self.cases if not c.skip)
        has_criteria = any(row.criteria for row in self._rows)
        return simulates or has_criteria or any(loaded.needs_judge for loaded in self.rubrics)

    @cached_property
    def waits(self) -> bool:
        """Whether grading may wait on anything. If not, it needs no event loop and no thread."""
        rules = self.shared_rules
        rules += [rule for row in self._rows for rule in row.rules if not rule.builtin]
        awaits = any(inspect.iscoroutinefunction(rule.check) for rule in rules)
        return self.needs_agent or self.needs_judge or self.grader.has_judge_function or awaits

    def trials(self, case: Case) -> tuple[Case, ...]:
        """The row of each trial. Stored trials stand in for repeats."""
        return case.trials or (case,) * self.repeat

    @cached_property
    def plan(self) -> SuitePlan:
        examples = {
            f"{loaded.rubric.name} example {number}": example.input
            for loaded in self.rubrics
            for number, example in enumerate(loaded.rubric.examples, 1)
        }
        graded = [case for case in self.cases if not case.skip]
        has_answers = self.recorded or self.mode is PAIRWISE
        stored = [row.row for case in graded if has_answers for row in case.trials or (case,)]
        return SuitePlan(
            name=self.name,
            mode=self.mode.name,
            cases=len(graded),
            skipped=len(self.cases) - len(graded),
            dataset_version=dataset_version(self.cases),
            answers_version=digest(stored) if stored else None,
            recorded=self.recorded,
            repeat=self.repeat,
            thresholds=self.thresholds.model_dump(exclude_none=True),
            rules=[
                RuleInfo(r.name, r.layer, r.dimension, r.fingerprint, soft=r.soft)
                for r in self.rules
            ],
            rubrics=self.grader.described(),
            leaks=find_leaks([case for case in graded if not case.derived], examples),
            line=self.line,
            weight=sum(case.weight for case in graded if not case.derived),
        )
