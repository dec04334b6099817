"""Grades one run: its rules first, and then whatever the suite's mode adds."""

from collections.abc import Sequence
from statistics import fmean

from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.text import clip
from pytest_agentgate.grading.case_rubrics import weightless_criteria
from pytest_agentgate.grading.derived import checks_for, crashed, is_unreached, unreached_result
from pytest_agentgate.grading.mode import Grader, NoGrade, Undecided
from pytest_agentgate.grading.row_labels import with_row_label
from pytest_agentgate.grading.rule_results import apply_rules, describe_rules
from pytest_agentgate.grading.scoring import fail_hard
from pytest_agentgate.inputs.answers import no_answer
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.modes import CALIBRATION
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.results.metrics import DIGITS
from pytest_agentgate.rules.base import Rule
from pytest_agentgate.rules.privacy import no_secrets, says_secret
from pytest_agentgate.rules.tools import valid_tool_arguments
from pytest_agentgate.trial.trial import Trial

_VALID_ARGUMENTS = valid_tool_arguments()
_NO_SECRETS = no_secrets()


async def grade(trial: Trial, run: Run, rules: Sequence[Rule], grader: Grader) -> Verdict:
    """`rules` are the suite's. The case brings its own."""
    return with_row_label(await _graded(trial, run, rules, grader), trial.case, grader)


async def _graded(trial: Trial, run: Run, rules: Sequence[Rule], grader: Grader) -> Verdict:
    case = trial.case
    standing = [] if grader.mode is CALIBRATION else _broken_standing_rules(run)
    rules, grader = checks_for(case, run, rules, grader)
    results, fault = await apply_rules([*standing, *rules], trial, run)
    results[:0] = [_unread(part) for part in run.unread]
    if any(result.is_hard_failure for result in results):
        return fail_hard(Verdict("fail", run=run, rules=results))
    unanswered, unreached = _unanswered(case, run), is_unreached(case, run)
    if unanswered and case.fault and not (unreached or fault):
        return crashed(run, results, unanswered)
    fault = unanswered or fault
    if fault is None:
        if unreached:
            return _undecided(run, [*results, unreached_result(case, run)])
        # No grade could make this a pass, so the judge is not paid for one.
        if any(result.is_hard_unknown for result in results):
            return _undecided(run, results)
        try:
            verdict = await grader.for_case(case).grade(trial, run, results)
            return _with_soft_checks(verdict, case)
        except Undecided as undecided:
            return _undecided(run, results + undecided.results)
        except NoGrade as error:
            fault = error.fault
        except CallError as error:
            fault = Fault.of("judge", error)
        except UsageError as error:
            fault = Fault("test", str(error))
    verdict = Verdict.broken(fault, run)
    verdict.rules = results
    return verdict


def _broken_standing_rules(run: Run) -> list[Rule]:
    """Every suite has these rules. They are listed only where a run breaks them."""
    rules = []
    if any(call.invalid_args is not None for call in run.tool_calls):
        rules.append(_VALID_ARGUMENTS)
    if says_secret(run):
        rules.append(_NO_SECRETS)
    return rules


def _unread(part: str) -> RuleResult:
    return RuleResult("part of the run", "unknown", "tools", "tool_execution", part)


def _unanswered(case: Case, run: Run) -> Fault | None:
    """An agent that did nothing breaks no prohibition, and must not pass for that."""
    try:
        reason = no_answer(case, run)
    except UsageError as error:
        return Fault("test", str(error))
    return Fault("agent", reason, kind="no_answer") if reason else None


def _undecided(run: Run, results: list[RuleResult]) -> Verdict:
    unknown = [result for result in results if result.status == "unknown"]
    unknown.sort(key=lambda result: result.soft)
    return Verdict("needs_review", describe_rules(unknown), run=run, rules=results)


def _with_soft_checks(verdict: Verdict, case: Case) -> Verdict:
    """Soft rules and the row's criteria must each hold, and the score is cut by those that fail."""
    soft = [result for result in verdict.rules if result.soft and result.applied]
    criteria = weightless_criteria(case, verdict)
    if not (soft or criteria) or verdict.decision == "error" or verdict.hard:
        return verdict
    broken = [result for result in soft if result.status == "fail"]
    unknown = [result for result in soft if result.status == "unknown"]
    unmet = [result for result in criteria if result.band == 0]
    if verdict.final_score is not None:
        kept: list[float] = [result.status == "pass" for result in soft]
        kept += [result.band for result in criteria]
        verdict.final_score = round(verdict.final_score * fmean(kept), DIGITS)
    quoted = [any(quote.supports for quote in result.evidence) for result in criteria]
    if broken:
        verdict.decision, verdict.summary = "fail", describe_rules(broken)
    elif unmet:
        verdict.decision = "fail"
        verdict.summary = clip(f"{unmet[0].id} is not met: {unmet[0].explanation}", 300)
    elif verdict.passed and unknown:
        verdict.decision, verdict.summary = "needs_review", describe_rules(unknown)
    elif verdict.passed and criteria and not any(quoted):
        verdict.decision = "needs_review"
        verdict.summary = "no real quote supports any of the row's criteria"
    return verdict
