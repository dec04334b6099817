"""Which damage a suite's cases get. It follows from their ids, so all processes agree on it."""

import heapq
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import ToolCall
from pytest_agentgate.model.strength import DamageKind
from pytest_agentgate.strength.kinds import KINDS
from pytest_agentgate.strength.needed_calls import expected_tools, succeeded
from pytest_agentgate.suite.suite import Suite

_LENDERS = 24


def is_measured(suite: Suite, settings: Settings) -> bool:
    is_wanted = settings.strength or suite.thresholds.min_strength is not None
    return is_wanted and suite.mode.scores_agent


def calls_per_grade(suite: Suite, cases: Sequence[Case]) -> int:
    """A row's criteria share a rubric's call, if there is one."""
    calls = sum(loaded.rubric.samples for loaded in suite.rubrics if loaded.needs_judge)
    return calls or int(any(row.criteria for case in cases for row in case.trials or (case,)))


@dataclass(frozen=True)
class Sample:
    # The cases that lend their answers and calls to the others.
    lenders: list[Case]
    # Where a judge grades: the damage that its budget allows, by case id. None stands for all.
    chosen: set[tuple[str, DamageKind]] | None

    @classmethod
    def of(
        cls, suite: Suite, ids: Sequence[str], case: Callable[[str], Case], settings: Settings
    ) -> "Sample":
        def drawn(count: int, purpose: str) -> list[str]:
            return heapq.nsmallest(count, ids, key=partial(digest, settings.seed, purpose))

        lenders = [case(name) for name in drawn(_LENDERS, "lenders")]
        calls = calls_per_grade(suite, suite.cases or lenders)
        if not calls:
            return cls(lenders, None)
        # The kinds share the budget equally. The draw ignores how a case fares, so it is unbiased.
        grades = settings.strength_budget // calls
        shares = {kind: len(range(place, grades, len(KINDS))) for place, kind in enumerate(KINDS)}
        return cls(lenders, {(name, kind) for kind in KINDS for name in drawn(shares[kind], kind)})

    @cached_property
    def calls(self) -> dict[str, ToolCall]:
        """A call of each tool that a lender expects or made."""
        names = [name for case in self.lenders for name in expected_tools(case)]
        made = [call for case in self.lenders if case.run for call in succeeded(case.run)]
        return {call.name: call for call in (*(ToolCall(n, result="done") for n in names), *made)}

    def kinds(self, case_id: str, trial: int) -> list[DamageKind]:
        if self.chosen is None:
            return list(KINDS)
        return [kind for kind in KINDS if trial == 0 and (case_id, kind) in self.chosen]
