"""Applies rules to a run."""

import numbers
import re
import sys
import traceback
from collections.abc import Iterable
from typing import Any

from pytest_agentgate.common.errors import CallError, UsageError
from pytest_agentgate.common.text import clip
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run, Step, ToolCall
from pytest_agentgate.model.verdict import Fault
from pytest_agentgate.rules.base import Rule
from pytest_agentgate.rules.outcomes import (
    Broken,
    CannotTell,
    DidNotApply,
    Missing,
    OutOfBounds,
    WithinBounds,
    held_to,
)
from pytest_agentgate.rules.own_code import AssertWatch, style_of
from pytest_agentgate.rules.tool_names import probably_meant
from pytest_agentgate.rules.views import Watch
from pytest_agentgate.trial.raised import Raised, call_here
from pytest_agentgate.trial.trial import Trial


async def apply_rules(
    rules: Iterable[Rule], trial: Trial, run: Run, *, scoring: bool = False
) -> tuple[list[RuleResult], Fault | None]:
    """Every rule's result, and the first fault among them.

    With `scoring` the rules score criteria, so a measure needs no bound.
    """
    results: list[RuleResult] = []
    faults: list[Fault] = []
    signal: Raised | None = None
    for rule in rules:
        result = RuleResult(rule.name, "pass", rule.layer, rule.dimension, soft=rule.soft)
        result.locates, result.needs_success = rule.locates, rule.needs_success
        results.append(result)
        try:
            trace = await _apply(rule, result, trial, run, scoring)
        except Raised as raised:
            signal, result.applied = raised, False
            continue
        if result.status == "error":
            # A built-in rule's own messages may start with its name.
            result.message = result.message.removeprefix(f"{rule.name}: ")
            faults.append(Fault("rule", f"{rule.name}: {result.message}", trace))
    # One rule's skip must not hide another's failure, or that it is unknown.
    if signal and not any(result.status in ("fail", "unknown") for result in results):
        raise signal
    return results, next(iter(faults), None)


async def _apply(rule: Rule, result: RuleResult, trial: Trial, whole: Run, scoring: bool) -> str:
    """Fills in `result`, and returns the traceback of an error. A skip is raised."""
    case, run = trial.case, whole
    if rule.turn:
        part = rule.turn.run(whole)
        if part is None:
            _note_unknown(result, f"the run has no user's message {clip(rule.turn.said[-1], 60)!r}")
            return ""
        case, run = rule.turn.case(case), part
    watch = Watch(run, own_code=not rule.builtin, whole=whole)
    trace, lacks_something = "", False
    try:
        if rule.builtin:
            call_here(_refuse_misspelt_tools, rule, case, whole)
            returned = call_here(rule.check, case, watch.run)
        else:
            returned = await _call_own(rule, trial, case, watch.run)
        _note_return(result, rule, returned, scoring)
    except CallError as error:
        result.status, result.message = "error", str(error)
    except Raised as raised:
        if raised.is_signal:
            raise
        if isinstance(raised.original, CannotTell):
            _note_unknown(result, str(raised.original))
        elif raised.is_failure:
            note_failure(result, raised.original)
            lacks_something = isinstance(raised.original, Missing | OutOfBounds)
        else:
            own = isinstance(raised.original, UsageError)
            result.status, trace = "error", raised.traceback
            result.message = str(raised.original) if own else raised.message
    if unseen := watch.unseen:
        _note_unknown(result, unseen)
    elif run.unread and (watch.missed_answer or (watch.views and result.status == "pass")):
        _note_unknown(result, "part of the run could not be read")
    elif run.unread and lacks_something:
        _note_unknown(result, f"{result.message}, but part of the run could not be read")
    result.assumed_view = not result.applied and watch.assumed_view
    return trace


def _refuse_misspelt_tools(rule: Rule, case: Case, run: Run) -> None:
    for name in rule.tools(case):
        known = {*case.known_tools, *run.offered_tools, *(call.name for call in run.tool_calls)}
        if meant := probably_meant(name, known):
            raise UsageError(
                f"there is no tool {name!r}; did you mean {meant!r}? "
                "If these are two tools, give the rule exact_names=True"
            )


async def _call_own(rule: Rule, trial: Trial, case: Case, run: Run) -> Any:
    """What a user's rule returns, with None put in the terms of a built-in rule."""
    style = style_of(rule.check)
    asserts = AssertWatch(rule.check)
    returned = await trial.user_code.call(asserts if style == "asserts" else rule.check, case, run)
    if returned is not None or style == "objects":
        return returned
    if style == "predicate":
        raise CallError("it returned None; return True or False on every path, or only assert")
    if style == "inert":
        raise CallError("it can't fail, since it neither asserts nor returns; add `assert`")
    return None if asserts.asserted else DidNotApply()


def _note_return(result: RuleResult, rule: Rule, returned: Any, scoring: bool) -> None:
    numpy = sys.modules.get("numpy")
    if returned is None:
        return
    if isinstance(returned, DidNotApply):
        result.applied = False
    elif isinstance(returned, (bool, numpy.bool_) if numpy else bool):
        if not returned:
            result.status, result.message = "fail", "it returned False"
    elif isinstance(returned, numbers.Real) and 0 <= float(returned) <= 1:
        _note_measure(result, rule, returned, scoring)
    else:
        result.status = "error"
        result.message = (
            f"it returned {clip(repr(returned), 60)}; assert, or return True or False, "
            "or a number from 0 to 1"
        )


def _note_measure(result: RuleResult, rule: Rule, value: Any, scoring: bool) -> None:
    result.value = float(value)
    if rule.bounds == (None, None) and isinstance(value, WithinBounds):
        return
    if rule.bounds == (None, None) and not scoring:
        result.status = "error"
        result.message = (
            f"it returned {result.value:.4g}; hold that to a bound with @rule(min=...), "
            "or return True or False"
        )
        return
    try:
        held_to(result.value, (1, None) if rule.bounds == (None, None) else rule.bounds)
    except OutOfBounds as failure:
        note_failure(result, failure)


def _note_unknown(result: RuleResult, message: str) -> None:
    result.status, result.message, result.applied = "unknown", message, True
    result.expected = result.actual = result.step = result.value = None


def note_failure(result: RuleResult, error: BaseException) -> None:
    result.status, result.message = "fail", str(error)[:2000]
    if isinstance(error, OutOfBounds):
        result.value = error.value
    if isinstance(error, Broken):
        result.expected, result.actual, result.step = error.expected, error.actual, error.step
        result.caught_pii = error.caught_pii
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


def describe_rule(result: RuleResult) -> str:
    place = f" at step {result.step}" if result.step else ""
    unknown = " is unknown" if result.status == "unknown" else ""
    return f"{result.name}{place}{unknown}: {result.message}"


def describe_rules(results: list[RuleResult]) -> str:
    """The first result, and how many more there are."""
    more = f" (and {len(results) - 1} more)" if len(results) > 1 else ""
    return clip(describe_rule(results[0]), 300) + more
