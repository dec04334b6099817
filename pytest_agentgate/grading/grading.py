"""Grades one run: hard rules first, then rubrics, a comparison or a label."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, get_args

from pytest_agentgate.agents.calls import Raised
from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.grading.comparison import pair_verdict, weighed
from pytest_agentgate.grading.gold_labels import against_label, gold_label
from pytest_agentgate.grading.rule_results import Caller, apply_rules
from pytest_agentgate.grading.scoring import fail_hard, score_rubric, scored_verdict
from pytest_agentgate.judge.client import JudgeClient
from pytest_agentgate.judge.evidence import Passages
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import (
    Comparison,
    Fault,
    Pick,
    RubricResult,
    RuleResult,
    Verdict,
)
from pytest_agentgate.rules.tools import valid_tool_arguments
from pytest_agentgate.suite.rubrics import LoadedRubric
from pytest_agentgate.suite.suite import Suite

T = TypeVar("T")
_VALID_ARGUMENTS = valid_tool_arguments()


class NoGrade(Exception):
    def __init__(self, fault: Fault) -> None:
        self.fault = fault


class HardFailure(Exception):
    """The judge gave no grade, but a critical code-scored criterion fails without it."""

    def __init__(self, broken: list[RuleResult]) -> None:
        self.broken = broken


async def settled(works: Sequence[Awaitable[T]], *, together: bool) -> list[T | Exception]:
    """Each result or exception. One failure never leaves the others running unwatched."""

    async def caught(work: Awaitable[T]) -> T | Exception:
        try:
            return await work
        except Exception as error:
            return error

    if together and len(works) > 1:
        return await asyncio.gather(*map(caught, works))
    return [await caught(work) for work in works]


def unwrapped(results: Sequence[T | Exception]) -> list[T]:
    for result in results:
        if isinstance(result, Exception):
            raise result
    return [result for result in results if not isinstance(result, Exception)]


@dataclass(slots=True)
class Grading:
    """One trial of one case."""

    suite: Suite
    case: Case
    trial: int
    judge: JudgeClient | None
    call_rule: Caller
    call_pair_judge: Caller
    to_run: Callable[[Any], Run]

    async def verdict(self, run: Run) -> Verdict:
        suite = self.suite
        rules = suite.rules
        if suite.mode != "calibration" and any(c.invalid_args is not None for c in run.tool_calls):
            rules = [_VALID_ARGUMENTS, *rules]
        results, fault = await apply_rules(rules, self.case, run, self.call_rule)
        if any(result.status == "fail" for result in results):
            return fail_hard(Verdict("fail", run=run, rules=results))
        fault = _unfinished(run) or fault
        if fault is None:
            try:
                if suite.mode in ("pairwise", "versus"):
                    return await self._compare(run, results)
                return await self._score(run, results)
            except HardFailure as failure:
                return fail_hard(Verdict("fail", run=run, rules=results + failure.broken))
            except NoGrade as error:
                fault = error.fault
            except CallError as error:
                fault = Fault("judge", str(error))
        verdict = Verdict.broken(fault, run)
        verdict.rules = results
        return verdict

    async def _score(self, run: Run, rules: list[RuleResult]) -> Verdict:
        suite, passages = self.suite, Passages(self.case.input, run)
        works = [self._rubric(loaded, run, passages) for loaded in suite.rubrics]
        results = await settled(works, together=suite.needs_judge)
        scored = [result for result in results if isinstance(result, RubricResult)]
        # A critical criterion that is known to fail outranks another rubric's fault.
        verdict = scored_verdict(
            run, rules, scored if any(r.hard for r in scored) else unwrapped(results)
        )
        if suite.mode != "calibration":
            return verdict
        (loaded,) = suite.rubrics
        return against_label(verdict, gold_label(self.case, suite.label, loaded), loaded)

    async def _coded(self, loaded: LoadedRubric, run: Run) -> dict[str, RuleResult]:
        results, fault = await apply_rules(loaded.rules.values(), self.case, run, self.call_rule)
        if fault:
            raise NoGrade(fault)
        return dict(zip(loaded.rules, results, strict=True))

    async def _rubric(self, loaded: LoadedRubric, run: Run, passages: Passages) -> RubricResult:
        coded = await self._coded(loaded, run)
        if not loaded.needs_judge:
            return score_rubric(loaded, coded, [], passages)
        assert self.judge
        asks = [
            self.judge.ask(loaded.scoring_prompt.question(self.case, run, self._salt(sample)))
            for sample in range(loaded.rubric.samples)
        ]
        try:
            samples = unwrapped(await settled(asks, together=True))
        except CallError as error:
            critical = [c.id for c in loaded.rubric.criteria if c.critical and c.id in coded]
            if broken := [coded[name] for name in critical if coded[name].status == "fail"]:
                raise HardFailure(broken) from error
            raise
        return score_rubric(loaded, coded, samples, passages)

    def _salt(self, *more: Any) -> tuple[Any, ...]:
        return self.case.id, self.trial, *more

    async def _compare(self, own: Run, rules: list[RuleResult]) -> Verdict:
        suite, labelled = self.suite, self.suite.mode == "pairwise"
        try:
            other = self.to_run(self.case["rejected"] if labelled else suite.against[self.case.id])
        except UsageError as error:
            raise NoGrade(Fault("agent", str(error))) from None
        lead = 0.0
        for loaded in suite.rubrics:
            ours, theirs = await self._coded(loaded, own), await self._coded(loaded, other)
            lead = sum(
                c.weight * ((ours[c.id].status == "pass") - (theirs[c.id].status == "pass"))
                for c in loaded.rubric.criteria
                if c.id in ours
            )
        works = [
            self._comparison(number, swapped, (own, other), lead)
            for number in range(suite.rounds)
            for swapped in (False, True)
        ]
        comparisons = unwrapped(await settled(works, together=suite.waits))
        return pair_verdict(own, other, rules, comparisons, labelled=labelled)

    async def _comparison(
        self, number: int, swapped: bool, runs: tuple[Run, Run], coded_lead: float
    ) -> Comparison:
        first, second = runs[::-1] if swapped else runs
        if self.suite.pair_judge:
            return Comparison(number, swapped, await self._function_pick(first, second))
        (loaded,) = self.suite.rubrics
        pick, reason = None, "by the code-scored criteria"
        if self.judge and loaded.needs_judge:
            salt = self._salt(number, swapped)
            question = loaded.pair_prompt.question(self.case, first, second, salt)
            pick, reason = await self.judge.ask(question)
        if loaded.rules or pick is None:
            weight = sum(criterion.weight for criterion in loaded.rubric.judged)
            pick = weighed(pick, weight, -coded_lead if swapped else coded_lead)
        return Comparison(number, swapped, pick, reason)

    async def _function_pick(self, first: Run, second: Run) -> Pick:
        try:
            pick: Pick = await self.call_pair_judge(self.suite.pair_judge, self.case, first, second)
        except Raised as raised:
            if raised.is_signal:
                raise
            raise NoGrade(Fault("judge", raised.message, raised.traceback)) from None
        if not isinstance(pick, str) or pick not in get_args(Pick):
            raise CallError(f"the judge returned {pick!r}, not 'first', 'second' or 'tie'")
        return pick


def _unfinished(run: Run) -> Fault | None:
    """An agent that did nothing breaks no prohibition, and must not pass for that."""
    if run.error:
        return Fault("agent", f"the run failed: {run.error}")
    if run.output is None and not run.tool_calls:
        return Fault("agent", "it gave no output and called no tool; does it return its answer?")
    return None
