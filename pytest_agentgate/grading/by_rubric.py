"""The scoring mode: each rubric scores the run."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pytest_agentgate.common.concurrency import settled, unwrapped
from pytest_agentgate.common.errors import CallError
from pytest_agentgate.common.text import clip, listed
from pytest_agentgate.grading.mode import ExpectedCalls, Grader, coded_criteria
from pytest_agentgate.grading.rubrics import LoadedRubric
from pytest_agentgate.grading.scoring import fail_hard, score_rubric, scored_verdict
from pytest_agentgate.judge.evidence import Passages
from pytest_agentgate.judge.panel import ConnectedPanel
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.grades import RubricResult
from pytest_agentgate.model.modes import SCORING
from pytest_agentgate.model.question import ConnectedJudge
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.model.vocabulary import CaseDecision
from pytest_agentgate.trial.trial import Trial


class _HardFailure(Exception):
    """The judge gave no grade, but a critical code-scored criterion fails without it."""

    def __init__(self, broken: list[RuleResult]) -> None:
        self.broken = broken


class Scoring(Grader):
    mode = SCORING

    async def grade(self, trial: Trial, run: Run, rules: list[RuleResult]) -> Verdict:
        verdict, _ = await self.polled(trial, run, rules)
        return verdict

    async def polled(
        self, trial: Trial, run: Run, rules: list[RuleResult]
    ) -> tuple[Verdict, dict[str, CaseDecision] | None]:
        """The verdict and, of a panel, each member's decision."""
        by = partial(self._verdict, trial, run, rules, Passages(trial.case.input, run))
        if not isinstance(trial.judge, ConnectedPanel):
            return await by(trial.judge), None
        # Measuring each member takes its vote on every case.
        verdicts = await trial.judge.poll(by, _vote, everyone=self.mode.measures_judge)
        votes = {name: verdict.decision for name, verdict in verdicts.items()}
        return _joint_verdict(verdicts), votes

    async def _verdict(
        self,
        trial: Trial,
        run: Run,
        rules: list[RuleResult],
        passages: Passages,
        judge: ConnectedJudge | None,
    ) -> Verdict:
        works = [_scored(loaded, trial, run, passages, judge) for loaded in self.rubrics]
        results = await settled(works, together=judge is not None)
        scored = [result for result in results if isinstance(result, RubricResult)]
        # A critical criterion that is known to fail outranks another rubric's fault.
        if any(result.hard for result in scored):
            return scored_verdict(run, rules, scored)
        try:
            return scored_verdict(run, rules, unwrapped(results))
        except _HardFailure as failure:
            return fail_hard(Verdict("fail", run=run, rules=rules + failure.broken))

    def expected_calls(self, case: Case) -> Iterator[ExpectedCalls]:
        for loaded in self.rubrics:
            if loaded.needs_judge:
                question = loaded.scoring_prompt.question(case, case.run or Run(), ())
                rubric = loaded.rubric
                yield ExpectedCalls(rubric.samples, question.tokens, len(rubric.judged))


def _unmet_checks(verdict: Verdict) -> list[str]:
    """A criterion with no weight, such as a row's own, is a check of its own."""
    return [c.id for c in verdict.criteria.values() if c.judged and not c.weight and c.score < 1]


def _vote(verdict: Verdict) -> str | None:
    if verdict.decision == "needs_review":
        return None
    unmet = _unmet_checks(verdict)
    return f"pass but for {listed(unmet)}" if verdict.passed and unmet else verdict.decision


def _joint_verdict(verdicts: dict[str, Verdict]) -> Verdict:
    """The lowest score stands, and a failure is hard only if every member finds it so."""
    votes = {name: _vote(verdict) for name, verdict in verdicts.items()}
    joint = min(verdicts.values(), key=lambda verdict: (verdict.hard, verdict.earned))
    if len(set(votes.values())) > 1 or None in votes.values():
        said = "; ".join(
            f"{name}: {votes[name] or 'in doubt'} ({clip(verdict.summary, 120)})"
            for name, verdict in verdicts.items()
        )
        # The grades that are kept show what a member found wrong, but fail no disputed check.
        joint = min(verdicts.values(), key=lambda v: (len(_unmet_checks(v)), v.passed, v.earned))
        summary = f"the panel does not agree: {said}"
        return replace(joint, decision="needs_review", hard=False, summary=summary)
    return joint


async def _scored(
    loaded: LoadedRubric, trial: Trial, run: Run, passages: Passages, judge: ConnectedJudge | None
) -> RubricResult:
    coded = await coded_criteria(loaded, trial, run)
    if not loaded.needs_judge:
        return score_rubric(loaded, coded, [], passages)
    assert judge
    case = trial.case
    asks = [
        judge.ask(loaded.scoring_prompt.question(case, run, (case.id, trial.number, sample)))
        for sample in range(loaded.rubric.samples)
    ]
    try:
        samples = unwrapped(await settled(asks, together=True))
    except CallError as error:
        critical = [c.id for c in loaded.rubric.criteria if c.critical and c.id in coded]
        if broken := [coded[name] for name in critical if coded[name].status == "fail"]:
            raise _HardFailure(broken) from error
        raise
    return score_rubric(loaded, coded, samples, passages)
