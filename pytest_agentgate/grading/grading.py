"""Grades one run: hard rules first, and then whatever the suite's mode adds."""

from collections.abc import Sequence

from pytest_agentgate.common.errors import CallError
from pytest_agentgate.grading.mode import Grader, NoGrade
from pytest_agentgate.grading.rule_results import apply_rules
from pytest_agentgate.grading.scoring import fail_hard
from pytest_agentgate.model.modes import CALIBRATION
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.rules.base import Rule
from pytest_agentgate.rules.tools import valid_tool_arguments
from pytest_agentgate.trial.trial import Trial

_VALID_ARGUMENTS = valid_tool_arguments()


async def grade(trial: Trial, run: Run, rules: Sequence[Rule], grader: Grader) -> Verdict:
    has_invalid_call = any(call.invalid_args is not None for call in run.tool_calls)
    if has_invalid_call and grader.mode is not CALIBRATION:
        rules = [_VALID_ARGUMENTS, *rules]
    results, fault = await apply_rules(rules, trial, run)
    if any(result.status == "fail" for result in results):
        return fail_hard(Verdict("fail", run=run, rules=results))
    fault = _unfinished(run) or fault
    if fault is None:
        try:
            return await grader.grade(trial, run, results)
        except NoGrade as error:
            fault = error.fault
        except CallError as error:
            fault = Fault.of("judge", error)
    verdict = Verdict.broken(fault, run)
    verdict.rules = results
    return verdict


def _unfinished(run: Run) -> Fault | None:
    """An agent that did nothing breaks no prohibition, and must not pass for that."""
    if run.error:
        return Fault("agent", f"the run failed: {run.error}")
    if run.output is None and not run.tool_calls:
        return Fault("agent", "it gave no output and called no tool; does it return its answer?")
    return None
