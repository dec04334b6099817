"""The modes that show the judge two runs side by side, in both orders."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from pytest_agentgate.common.concurrency import settled, unwrapped
from pytest_agentgate.common.errors import CallError, UsageError, suggestion
from pytest_agentgate.grading.mode import ExpectedCalls, Grader, NoGrade, coded_criteria
from pytest_agentgate.grading.rubrics import LoadedRubric
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.judge.panel import ConnectedPanel
from pytest_agentgate.judge_quality.label_files import PREFERRED, UNLABELLED
from pytest_agentgate.judge_quality.labels import REVIEW_REASON
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.grades import Comparison, PairResult, Pick
from pytest_agentgate.model.modes import PAIRWISE, VERSUS
from pytest_agentgate.model.plan import RubricInfo
from pytest_agentgate.model.question import ConnectedJudge
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.model.vocabulary import CaseDecision
from pytest_agentgate.rules.base import code_fingerprint
from pytest_agentgate.trial.raised import Raised
from pytest_agentgate.trial.trial import Trial


@dataclass
class Comparing(Grader):
    """It has one rubric, or else a function in place of a model."""

    rounds: int
    function: Callable[..., Any] | None

    @abstractmethod
    def other_answer(self, case: Case) -> Any:
        """What the case's own run is compared with."""

    @property
    def has_judge_function(self) -> bool:
        return self.function is not None

    def described(self) -> list[RubricInfo]:
        if self.function is None:
            return super().described()
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return [RubricInfo(name, "1", code_fingerprint(self.function), None, "function")]

    def expected_calls(self, case: Case) -> Iterator[ExpectedCalls]:
        for loaded in self.rubrics:
            if loaded.needs_judge:
                stored = self.stored_answer(case)
                own = (case.run or Run()) if stored is None else to_run(stored)
                other = to_run(self.other_answer(case))
                question = loaded.pair_prompt.question(case, own, other, ())
                yield ExpectedCalls(2 * self.rounds, question.tokens, grades=1)

    async def grade(self, trial: Trial, run: Run, rules: list[RuleResult]) -> Verdict:
        try:
            other = trial.to_run(self.other_answer(trial.case))
        except UsageError as error:
            raise NoGrade(Fault("agent", str(error))) from None
        lead = 0.0
        for loaded in self.rubrics:
            lead += await _coded_weight(loaded, trial, run)
            lead -= await _coded_weight(loaded, trial, other)
        works = [
            self._compared(trial, number, swapped, (run, other), lead)
            for number in range(self.rounds)
            for swapped in (False, True)
        ]
        waits = self.has_judge_function or trial.judge is not None
        comparisons = unwrapped(await settled(works, together=waits))
        pair = PairResult(other, comparisons)
        return _pair_verdict(run, pair, rules, labelled=self.mode.measures_judge)

    async def _compared(
        self, trial: Trial, number: int, swapped: bool, runs: tuple[Run, Run], coded_lead: float
    ) -> Comparison:
        first, second = runs[::-1] if swapped else runs
        if self.function:
            return Comparison(number, swapped, await _picked(self.function, trial, first, second))
        (loaded,) = self.rubrics
        lead = -coded_lead if swapped else coded_lead
        weight = sum(criterion.weight for criterion in loaded.rubric.judged)
        if not (trial.judge and loaded.needs_judge):
            by_code = weighed(None, weight, lead)
            return Comparison(number, swapped, by_code, "by the code-scored criteria")
        salt = trial.case.id, trial.number, number, swapped
        question = loaded.pair_prompt.question(trial.case, first, second, salt)

        async def by(judge: ConnectedJudge) -> Comparison:
            pick, reason = await judge.ask(question)
            pick = weighed(pick, weight, lead) if loaded.rules else pick
            return Comparison(number, swapped, pick, reason)

        if not isinstance(trial.judge, ConnectedPanel):
            return await by(trial.judge)
        answers = await trial.judge.poll(by, lambda c: c.pick, everyone=self.mode.measures_judge)
        votes = {name: answer.pick for name, answer in answers.items()}
        joint = next(iter(answers.values()))
        if len(set(votes.values())) > 1:
            said = "; ".join(f"{name}: {c.pick} ({c.reason})" for name, c in answers.items())
            joint = replace(joint, pick="tie", reason=said)
        return replace(joint, votes=votes)


class Pairwise(Comparing):
    """Tests the judge on pairs whose better answer is known."""

    mode = PAIRWISE

    def prepared(self, case: Case) -> Case:
        return as_labelled(case)

    def stored_answer(self, case: Case) -> Any:
        return case["chosen"]

    def other_answer(self, case: Case) -> Any:
        return case["rejected"]


@dataclass
class Versus(Comparing):
    """Compares the agent with stored outputs."""

    mode = VERSUS
    # By case id.
    against: dict[str, Any]

    def other_answer(self, case: Case) -> Any:
        return self.against[case.id]


async def _coded_weight(loaded: LoadedRubric, trial: Trial, run: Run) -> float:
    """The weight of the code-scored criteria that `run` meets."""
    results = await coded_criteria(loaded, trial, run)
    met = {name for name, result in results.items() if result.status == "pass"}
    return sum(criterion.weight for criterion in loaded.rubric.criteria if criterion.id in met)


async def _picked(function: Callable[..., Any], trial: Trial, first: Run, second: Run) -> Pick:
    try:
        async with trial.judge_slots:
            pick: Pick = await trial.user_code.call(function, trial.case, first, second)
    except Raised as raised:
        if raised.is_signal:
            raise
        raise NoGrade(Fault("judge", raised.message, raised.traceback)) from None
    if not isinstance(pick, str) or pick not in get_args(Pick):
        raise CallError(f"the judge returned {pick!r}, not 'first', 'second' or 'tie'")
    return pick


def as_labelled(case: Case) -> Case:
    """A pair as a person left it in a review file: confirmed, swapped, dropped or not yet seen."""
    if REVIEW_REASON not in case:
        return case
    preferred = str(case.get(PREFERRED) or "").strip().lower()
    if preferred == "rejected":
        swapped = {"chosen": case["rejected"], "rejected": case["chosen"]}
        return replace(case, row={**case.row, **swapped})
    if preferred in ("", "neither"):
        return replace(case, skip="neither is better" if preferred else UNLABELLED)
    if preferred != "chosen":
        known = suggestion(preferred, ("chosen", "rejected", "neither"))
        raise UsageError(f"{case.file}: case {case.id}: `{PREFERRED}` is {preferred!r}; {known}")
    return case


def weighed(pick: Pick | None, judged_weight: float, coded_lead: float) -> Pick:
    """Join the judge's pick with the first run's lead on the code-scored criteria."""
    lead = round(coded_lead + judged_weight * {"first": 1, "second": -1}.get(pick or "", 0), 9)
    return "first" if lead > 0 else "second" if lead < 0 else "tie"


def _pair_verdict(
    own: Run, pair: PairResult, rules: list[RuleResult], *, labelled: bool
) -> Verdict:
    comparisons = pair.comparisons
    wins = sum(comparison.won for comparison in comparisons)
    ties = sum(comparison.pick == "tie" for comparison in comparisons)
    decision: CaseDecision = "needs_review"
    if wins == len(comparisons):
        decision = "pass"
        summary = f"{'the chosen run' if labelled else 'the candidate'} won in every order"
    elif wins == ties == 0:
        decision = "fail"
        summary = f"{'the rejected run' if labelled else 'the baseline'} won in every order"
    elif any(c.votes and len(set(c.votes.values())) > 1 for c in comparisons):
        summary = "the panel does not agree"
    else:
        summary = "the judge called a tie" if ties else "the winner changed with the order or round"
    score = (wins + (0 if labelled else ties / 2)) / len(comparisons)
    return Verdict(
        decision,
        summary,
        final_score=score,
        raw_weighted_score=score,
        run=own,
        rules=rules,
        pair=pair,
    )
