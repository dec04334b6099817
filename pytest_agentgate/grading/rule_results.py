"""Applies rules to a run."""

import re
import sys
import traceback
from collections.abc import Iterable
from typing import Any

from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.text import clip
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run, Step, ToolCall
from pytest_agentgate.model.verdict import Fault
from pytest_agentgate.rules.base import Broken, Rule
from pytest_agentgate.trial.raised import Raised, call_here
from pytest_agentgate.trial.trial import Trial


async def apply_rules(
    rules: Iterable[Rule], trial: Trial, run: Run
) -> tuple[list[RuleResult], Fault | None]:
    """Every rule's result, and the first fault among them."""
    results: list[RuleResult] = []
    faults: list[Fault] = []
    signal: Raised | None = None
    for rule in rules:
        result = RuleResult(rule.name, "pass", rule.layer, rule.dimension)
        results.append(result)
        trace = ""
        try:
            returned = (
                call_here(rule.check, trial.case, run)
                if rule.builtin
                else await trial.user_code.call(rule.check, trial.case, run)
            )
            _note_return(result, returned)
        except CallError as error:
            result.status, result.message = "error", str(error)
        except Raised as raised:
            if raised.is_signal:
                signal = raised
            elif raised.is_failure:
                note_failure(result, raised.original)
            else:
                own = isinstance(raised.original, UsageError)
                result.status, trace = "error", raised.traceback
                result.message = str(raised.original) if own else raised.message
        if result.status == "error":
            faults.append(Fault("rule", f"{rule.name}: {result.message}", trace))
    # One rule's skip must not hide another's failure.
    if signal and not any(result.status == "fail" for result in results):
        raise signal
    return results, next(iter(faults), None)


def note_failure(result: RuleResult, error: BaseException) -> None:
    result.status, result.message = "fail", str(error)[:2000]
    if isinstance(error, Broken):
        result.expected, result.actual, result.step = error.expected, error.actual, error.step
        return
    *_, (frame, number) = traceback.walk_tb(error.__traceback__)
    (summary,) = traceback.StackSummary.extract(iter([(frame, number)]))
    result.message = result.message or summary.line or "an assert failed"
    # The step is that of the tool call or step which the failing line names.
    for name in re.findall(r"\w+", summary.line or ""):
        value = frame.f_locals.get(name)
        if isinstance(value, ToolCall | Step):
            result.step = value.step if isinstance(value, ToolCall) else value.number
            break


def _note_return(result: RuleResult, returned: Any) -> None:
    if returned is None:
        return
    numpy = sys.modules.get("numpy")
    if not isinstance(returned, (bool, numpy.bool_) if numpy else bool):
        result.status = "error"
        result.message = f"it returned {clip(repr(returned), 60)}; assert, or return True or False"
    elif not returned:
        result.status, result.message = "fail", "it returned False"


def describe_rule(result: RuleResult) -> str:
    place = f" at step {result.step}" if result.step else ""
    return f"{result.name}{place}: {result.message}"
