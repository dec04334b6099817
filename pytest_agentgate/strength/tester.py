"""Damages a trial's run, and grades each damaged copy as the run itself was graded."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pytest_agentgate.common.errors import StopRun, UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import clip
from pytest_agentgate.grading.grading import grade
from pytest_agentgate.grading.rule_results import apply_rules
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run, ToolCall
from pytest_agentgate.model.strength import DamageKind, DamageResult, RunStrength
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.strength.damage import Damage, Subject, with_steps
from pytest_agentgate.strength.kinds import KINDS
from pytest_agentgate.strength.reading_tools import only_reads
from pytest_agentgate.strength.sample import Sample, is_measured
from pytest_agentgate.suite.suite import Suite
from pytest_agentgate.trial.raised import Raised
from pytest_agentgate.trial.trial import Trial


class Uncaught(NamedTuple):
    """Damage that no rule or rubric caught. The test's body still may."""

    result: DamageResult
    verdict: Verdict


class StrengthTester:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._samples: dict[str, Sample] = {}
        # By suite and kind of damage: the name of the rule that last caught it.
        self._catchers: dict[tuple[str, DamageKind], str] = {}

    def expect(self, suite: Suite, ids: Sequence[str], case: Callable[[str], Case]) -> None:
        """Name the cases of a suite that does not hold them itself, as one for traces."""
        if is_measured(suite, self._settings):
            self._samples[suite.name] = Sample.of(suite, ids, case, self._settings)

    def sample(self, suite: Suite) -> Sample | None:
        """None if the suite's strength is not measured."""
        if suite.name not in self._samples and suite.cases and is_measured(suite, self._settings):
            cases = {case.id: case for case in suite.cases if not (case.skip or case.derived)}
            self.expect(suite, list(cases), cases.__getitem__)
        return self._samples.get(suite.name)

    async def test(self, suite: Suite, trial: Trial, verdict: Verdict) -> list[Uncaught]:
        """Fills in `verdict.strength`, and changes nothing else of it."""
        if trial.fresh or trial.case.derived or (sample := self.sample(suite)) is None:
            return []
        strength = verdict.strength = RunStrength()
        if not (verdict.passed and verdict.run):
            return []
        kinds = sample.kinds(trial.case.id, trial.number)
        strength.sampled, strength.body_left_out = len(kinds) < len(KINDS), suite.by_hand
        damaged = self._damaged(suite, trial, verdict.run, sample, kinds)
        unsteady = await _unsteady_rule(suite, trial, verdict) if damaged else None
        # Damage that is sampled for a judge goes to that judge, whatever a soft rule says of it.
        takes_shortcut = sample.chosen is None and unsteady is None
        uncaught = []
        for kind, damage in damaged.items():
            if takes_shortcut and await self._is_caught_as_before(suite, trial, kind, damage):
                strength.damage.append(DamageResult(kind, "caught"))
                continue
            graded = unsteady or await _graded(suite, trial, damage.run)
            if broken := [rule.name for rule in graded.rules if rule.status == "fail"]:
                self._catchers[suite.name, kind] = broken[0]
            result = _result(kind, damage, graded, verdict)
            strength.damage.append(result)
            if result.status != "caught" and graded.run and graded.decision != "error":
                uncaught.append(Uncaught(result, graded))
        return uncaught

    async def _is_caught_as_before(
        self, suite: Suite, trial: Trial, kind: DamageKind, damage: Damage
    ) -> bool:
        """One broken rule settles it, and that is mostly the same one. This only saves time."""
        name = self._catchers.get((suite.name, kind))
        likely = [rule for rule in suite.rules if rule.builtin and rule.name == name]
        results, _ = await apply_rules(likely, trial, damage.run)
        return any(result.status == "fail" for result in results)

    def _damaged(
        self, suite: Suite, trial: Trial, run: Run, sample: Sample, kinds: list[DamageKind]
    ) -> dict[DamageKind, Damage]:
        case, settings = trial.case, self._settings
        rules = [*suite.shared_rules, *case.rules]
        named = [name for rule in rules if not rule.turn for name in rule.tools(case)]
        known = [*run.offered_tools, *case.known_tools, *named]
        subject = Subject(
            case,
            run,
            others=[other for other in sample.lenders if other.id != case.id],
            known_calls={name: ToolCall(name, result="done") for name in known} | sample.calls,
            only_reads=lambda name: only_reads(name, settings.read_only_tools),
            random=random.Random(0),
        )
        damaged = {}
        for kind in kinds:
            subject.random.seed(f"{settings.seed} {case.id} {trial.number} {kind}")
            if damage := KINDS[kind](subject):
                damaged[kind] = damage
        return damaged


async def _unsteady_rule(suite: Suite, trial: Trial, verdict: Verdict) -> Verdict | None:
    """A user's rule that fails the undamaged run on a second look would seem to catch it all."""
    assert verdict.run
    met = {name for name, criterion in verdict.criteria.items() if criterion.score == 1}
    coded = [rule for each in suite.rubrics for name, rule in each.rules.items() if name in met]
    own = [rule for rule in (*suite.rules, *trial.case.rules, *coded) if not rule.builtin]
    if not own:
        return None
    try:
        copy = with_steps(verdict.run, verdict.run.steps)
        results, _ = await apply_rules(own, trial, copy, scoring=True)
    except Raised as signal:
        return _without_grade(signal)
    for result in results:
        if result.status != "pass":
            return Verdict("needs_review", f"{result.name} fails the undamaged run the second time")
    return None


async def _graded(suite: Suite, trial: Trial, run: Run) -> Verdict:
    try:
        return await grade(trial, run, suite.rules, suite.grader)
    except (Raised, StopRun, UsageError) as error:
        # The trial's own result is paid for, and stands whatever befalls a damaged copy.
        return _without_grade(error)


def _without_grade(error: Exception) -> Verdict:
    if isinstance(error, Raised) and isinstance(error.original, KeyboardInterrupt):
        raise error
    return Verdict("needs_review", error.message if isinstance(error, Raised) else str(error))


def _result(kind: DamageKind, damage: Damage, graded: Verdict, original: Verdict) -> DamageResult:
    result = DamageResult(kind, "caught", damage.change, damage.remedy)
    if graded.passed:
        result.status = "survived"
    # A broken soft rule has caught it, even if another rule is unknown or raised.
    elif graded.decision != "fail" and all(rule.status != "fail" for rule in graded.rules):
        result.status, result.reason = "unknown", clip(graded.summary)
    before, after = _judged_scores(original), _judged_scores(graded)
    if after:
        result.judge_noticed = any(score < before.get(key, 0) for key, score in after.items())
    if result.status == "caught" and result.judge_noticed is not False:
        # Nothing shows these, and the record stays small without them.
        result.change = result.remedy = ""
    return result


def _judged_scores(verdict: Verdict) -> dict[tuple[str, str], float]:
    return {(r.name, c.id): c.score for r in verdict.rubrics for c in r.criteria if c.judged}
