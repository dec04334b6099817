"""Follows an agent's work, so that what it does is recorded for the right trial."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from pytest_agentgate.trial.current import Context, context, entered, observed
from pytest_agentgate.trial.recorder import Recorder
from pytest_agentgate.trial.trial import Trial

T = TypeVar("T")


@contextmanager
def observing(trial: Trial) -> Iterator[Recorder]:
    """Records what this task does, and the tasks, calls and pool jobs that it starts."""
    recorder = trial.recorder = Recorder()
    observed.add(trial)
    try:
        with entered(Context(trial, is_agent=True)):
            yield recorder
        recorder.is_complete = True
    finally:
        observed.discard(trial)


@contextmanager
def instrumented() -> Iterator[None]:
    """Wraps what must be wrapped to follow agents, for as long as a session lasts.

    A pool's threads inherit no context, and an unseen call would pass `tool_not_called`.
    """
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(submit)
    def following(pool: Any, job: Callable[..., T], /, *args: Any, **kwargs: Any) -> Any:
        if outer := context.get():
            job = functools.partial(_run_within, outer, job)
        return submit(pool, job, *args, **kwargs)

    ThreadPoolExecutor.submit = following  # type: ignore[assignment]
    try:
        yield
    finally:
        # A library that wrapped it after us keeps its wrapper; ours does nothing outside a trial.
        if ThreadPoolExecutor.submit is following:
            ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]


def _run_within(outer: Context, job: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    with entered(outer):
        return job(*args, **kwargs)
