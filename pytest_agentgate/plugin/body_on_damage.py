"""Gives a test's body the damaged runs that its suite's rules and rubrics did not catch."""

import inspect
import io
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import replace

import pytest

from pytest_agentgate.common.text import clip
from pytest_agentgate.engine.job import Job
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.plugin.collection import GATED
from pytest_agentgate.rules.views import Watch
from pytest_agentgate.strength.damage import with_steps
from pytest_agentgate.trial.raised import Raised, call_here


def run_body_on_damage(item: pytest.Function, job: Job, number: int, verdict: Verdict) -> None:
    """Only a body that takes no fixture is run again: a fixture may be the agent, or hold state."""
    strength, body = verdict.strength, item.stash[GATED].body
    if not (strength and verdict.passed and verdict.run):
        return
    asked = set(inspect.signature(item.obj).parameters)
    if asked.isdisjoint(("run", "verdict")) or all(d.status == "caught" for d in strength.damage):
        return
    rows = job.suite.trials(job.case)
    case = rows[number] if number < len(rows) else job.case
    is_plain = body.is_reachable and not (body.is_decorated or body.is_async)
    uncaught = job.uncaught.pop(number, None)
    if not (is_plain and asked <= {"case", "run", "verdict"}) or uncaught is None:
        strength.body_left_out = True
        return
    # One that fails the undamaged run on a second look would seem to catch everything.
    copy = replace(verdict, run=with_steps(verdict.run, verdict.run.steps))
    if _objection(item.obj, asked, case, copy):
        strength.body_left_out = True
        return
    for result, graded in uncaught:
        objection = _objection(item.obj, asked, case, graded)
        if isinstance(objection, Raised) and objection.is_failure:
            result.status, result.reason = "caught", ""
        elif objection and result.status == "survived":
            reason = objection.message if isinstance(objection, Raised) else objection
            result.status, result.reason = "unknown", clip(f"the test's body: {reason}")


def _objection(
    test: Callable[..., object], asked: set[str], case: Case, verdict: Verdict
) -> Raised | str | None:
    """What the body raised, or what it relied on that the gate could not see."""
    assert verdict.run
    watch = Watch(verdict.run, own_code=True)
    values = {"case": case, "run": watch.run, "verdict": verdict}
    try:
        # What it prints of a damaged run would be taken for the agent's own.
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            call_here(lambda: test(**{name: values[name] for name in asked}))
    except Raised as raised:
        if isinstance(raised.original, KeyboardInterrupt):
            raise raised.original from None
        return watch.unseen or raised
    return watch.unseen
