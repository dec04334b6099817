"""Follows an agent's work, so that what it does is recorded for the right trial."""

import asyncio
import functools
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from pytest_agentgate.model.run import Run
from pytest_agentgate.observe.exchange import Exchange
from pytest_agentgate.observe.libraries import wrap_http_libraries
from pytest_agentgate.observe.libraries.on_mcp import changed_result, made_result, outcome, wrap_mcp
from pytest_agentgate.observe.loopback import stop_servers
from pytest_agentgate.observe.patching import Method, Patches
from pytest_agentgate.observe.protocols import ModelRequest
from pytest_agentgate.observe.seam import Seam
from pytest_agentgate.trial.current import (
    Context,
    context,
    entered,
    observed,
    recorder_for,
    refuse_if_mocked,
    running_call,
)
from pytest_agentgate.trial.recorder import A_MODEL, Recorder, shared_mcp_sessions
from pytest_agentgate.trial.tools import running
from pytest_agentgate.trial.trial import Trial
from pytest_agentgate.trial.union import Part, united
from pytest_agentgate.world.report import reported
from pytest_agentgate.world.world import Plan

T = TypeVar("T")
# The ways to hand work to another Python process, where `@tool` records nothing.
_HAND_OVERS = {
    "concurrent.futures.process": ("ProcessPoolExecutor", ["submit"]),
    "multiprocessing.process": ("BaseProcess", ["start"]),
    "multiprocessing.pool": (
        "Pool",
        ["apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered"],
    ),
}


@contextmanager
def observing(
    trial: Trial, *, in_process: bool = True, sets_up: bool = False
) -> Iterator[Recorder]:
    """Records what this task does, and the tasks, calls and pool jobs that it starts.

    A caller that `sets_up` the agent first tells the recorder's world when that is done.
    """
    recorder = trial.recorder = Recorder(trial.case, trial.handlers, in_process=in_process)
    if not sets_up:
        recorder.world.begin(in_process=in_process)
    if in_process:
        observed.add(trial)
    try:
        with entered(Context(trial, is_agent=True)):
            yield recorder
        recorder.is_complete = True
    finally:
        observed.discard(trial)
        recorder.watch.forget()
        recorder.requests.forget()


def with_observed(trial: Trial, run: Run) -> Run:
    """`run` with all that was observed since the last time. Call it inside `observing`.

    Raises `CallError` or `StopRun` where what was observed cannot be trusted or was refused.
    """
    assert trial.recorder
    trial.recorder.await_jobs()
    run = united(run, [Part(run.steps, trial.recorder.take())])
    return reported(run, trial.recorder.world, trial.recorder.requests)


@contextmanager
def instrumented() -> Iterator[None]:
    """Wraps what must be wrapped to follow agents, for as long as a session lasts."""
    with Patches() as patches:
        patches.wrap(ThreadPoolExecutor, "submit", _following)
        patches.wrap(asyncio.BaseEventLoop, "create_task", _noting_task)
        wrap_http_libraries(patches, Seam(_begin_model_call))
        wrap_mcp(patches, _McpObserver())
        for module, (owner, methods) in _HAND_OVERS.items():
            patches.when_imported(module, functools.partial(_wrap_all, patches, owner, methods))
        try:
            yield
        finally:
            shared_mcp_sessions.clear()
            stop_servers()


def _begin_model_call(request: ModelRequest) -> Exchange | None:
    recorder = recorder_for(A_MODEL)
    return recorder.watch.begin(request) if recorder else None


def _agents_recorder() -> Recorder | None:
    found = context.get()
    return found.trial.recorder if found and found.is_agent else None


def _following(submit: Method) -> Method:
    """A pool's threads inherit no context, and an unseen call would pass `tool_not_called`."""

    def following(pool: Any, job: Callable[..., T], /, *args: Any, **kwargs: Any) -> Any:
        if outer := context.get():
            job = functools.partial(_run_within, outer, job)
        future = submit(pool, job, *args, **kwargs)
        if recorder := _agents_recorder():
            recorder.jobs.add(future)
            future.add_done_callback(recorder.jobs.discard)
        return future

    return following


def _noting_task(create: Method) -> Method:
    def noted(*args: Any, **kwargs: Any) -> Any:
        task = create(*args, **kwargs)
        if recorder := _agents_recorder():
            recorder.tasks.add(task)
        return task

    return noted


def _run_within(outer: Context, job: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    with entered(outer):
        return job(*args, **kwargs)


def _wrap_all(patches: Patches, owner: str, methods: list[str], module: Any) -> None:
    for name in methods:
        patches.wrap(getattr(module, owner), name, _noting_hand_over)


def _noting_hand_over(hand_over: Method) -> Method:
    def noted(*args: Any, **kwargs: Any) -> Any:
        if recorder := _agents_recorder():
            recorder.world.check_hand_over()
            recorder.left_process = True
        return hand_over(*args, **kwargs)

    return noted


class _McpObserver:
    def served(self, session: object, names: list[str]) -> None:
        if recorder := _agents_recorder():
            recorder.served_by_mcp(names)
        else:
            shared_mcp_sessions.setdefault(session, set()).update(names)

    async def call(
        self, name: str, args: dict[str, Any], send: Callable[[], Awaitable[Any]], resumes: bool
    ) -> Any:
        if not (recorder := recorder_for(name)):
            refuse_if_mocked(name)
            return await send()
        sighting = recorder.begin_mcp(name, args, resumes, within := running_call())
        with running(recorder, sighting):
            result = await _answered(recorder.plan(sighting, within), send)
        recorder.end(sighting, *outcome(result))
        return result


async def _answered(plan: Plan, send: Callable[[], Awaitable[Any]]) -> Any:
    """An MCP server reports a tool's failure in its result, and the client raises nothing."""
    if plan.answer and plan.answer.error:
        return made_result(str(plan.answer.error), failed=True)
    result = made_result(plan.stand_in()) if plan.answer else await send()
    return changed_result(result, plan.result, plan.change.alter) if plan.change else result
