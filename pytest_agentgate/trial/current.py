"""Finds the trial that the calling code works for. It needs only the standard library."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pytest_agentgate.observe.sighting import Sighting
    from pytest_agentgate.trial.recorder import Recorder
    from pytest_agentgate.trial.trial import Trial


class Context(NamedTuple):
    trial: "Trial"
    # Whether the code is the agent's. Rules and judges work for a trial too, and are not observed.
    is_agent: bool = False
    # The tool call that is running, if any.
    within: "Sighting | None" = None


context: ContextVar[Context | None] = ContextVar("agentgate_trial", default=None)
# The trials whose agents are running now, in this process.
observed: "set[Trial]" = set()


def current_trial() -> "Trial | None":
    found = context.get()
    return found.trial if found else None


def running_call() -> "Sighting | None":
    found = context.get()
    return found.within if found else None


@contextmanager
def entered(inner: Context) -> Iterator[None]:
    token = context.set(inner)
    try:
        yield
    finally:
        context.reset(token)


def recorder_for(callee: str) -> "Recorder | None":
    """Where to record a call that the calling code makes, if it is an agent's.

    A call that may be an agent's, and cannot be traced to one trial, is held against them all.
    """
    found = context.get()
    if found and not found.is_agent:
        return None
    if found and found.trial.recorder and not found.trial.recorder.is_complete:
        return found.trial.recorder
    if not observed or not (found or _may_be_an_agents_code()):
        return None
    trials = list(observed.copy())
    if len(trials) == 1 and trials[0].alone:
        return trials[0].recorder
    for trial in trials:
        if trial.recorder:
            trial.recorder.strays.add(callee)
    return None


def refuse_if_mocked(tool: str) -> None:
    """For a call that has no recorder. It may be that of a trial in which the tool must not run."""
    found = context.get()
    if found is None and not (observed and _may_be_an_agents_code()):
        return
    if found and not found.is_agent:
        return
    trials = [*observed.copy(), *([found.trial] if found else [])]
    if any(trial.recorder and trial.recorder.world.withholds(tool) for trial in trials):
        raise RuntimeError(
            f"pytest-agentgate: {tool} is mocked, and this call belongs to no running trial"
        )


def _may_be_an_agents_code() -> bool:
    """Fixtures and test bodies run on the main thread, but so may the tasks of a fixture's loop."""
    if threading.current_thread() is not threading.main_thread():
        return True
    asyncio = sys.modules.get("asyncio")
    return bool(asyncio and asyncio._get_running_loop())
