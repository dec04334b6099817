"""The scoring mode: each rubric scores the run."""

from collections.abc import Iterator

from pytest_agentgate.common.concurrency import settled, unwrapped
from pytest_agentgate.common.errors import CallError
from pytest_agentgate.grading.mode import ExpectedCalls, Grader, coded_criteria
from pytest_agentgate.grading.rubrics import LoadedRubric
from pytest_agentgate.grading.scoring import fail_hard, score_rubric, scored_verdict
from pytest_agentgate.judge.evidence import Passages
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.grades import RubricResult
from pytest_agentgate.model.modes import SCORING
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.trial.trial import Trial


class _HardFailure(Exception):
    """The judge gave no grade, but a critical code-scored criterion fails without it."""

    def __init__(self, broken: list[RuleResult]) -> None:
        self.broken = broken


class Scoring(Grader):
    mode = SCORING

    async def grade(self, trial: Trial, run: Run, rules: list[RuleResult]) -> Verdict:
        passages = Passages(trial.case.input, run)
        works = [_scored(loaded, trial, run, passages) for loaded in self.rubrics]
        results = await settled(works, together=trial.judge is not None)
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


async def _scored(loaded: LoadedRubric, trial: Trial, run: Run, passages: Passages) -> RubricResult:
    coded = await coded_criteria(loaded, trial, run)
    if not loaded.needs_judge:
        return score_rubric(loaded, coded, [], passages)
    assert trial.judge
    case = trial.case
    asks = [
        trial.judge.ask(loaded.scoring_prompt.question(case, run, (case.id, trial.number, sample)))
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
