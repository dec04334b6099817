"""`@tool` and `retrieved`. Production code imports them, so they need no other library."""

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast, overload

from pytest_agentgate.trial.current import (
    context,
    entered,
    recorder_for,
    refuse_if_mocked,
    running_call,
)
from pytest_agentgate.trial.decorated import note_decorated

if TYPE_CHECKING:
    from datetime import date

    from pytest_agentgate.observe.sighting import Sighting
    from pytest_agentgate.trial.recorder import Recorder
    from pytest_agentgate.world.world import Plan

P = ParamSpec("P")
T = TypeVar("T")


@overload
def tool(function: Callable[P, T], /) -> Callable[P, T]: ...
@overload
def tool(*, name: str) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record, and mock, the calls of a function during a gated trial. Elsewhere it does nothing.

    Example:
        @tool  # or @tool(name="refund")
        def refund(order_id: str, amount: float) -> str: ...
    """
    if function is None:
        return functools.partial(tool, name=name)
    if isinstance(function, staticmethod | classmethod):
        return type(function)(cast(Any, tool)(function.__func__, name=name))
    if not callable(function):
        raise TypeError("@tool decorates a function; to rename it, write @tool(name=...)")
    label = name or function.__name__

    @functools.wraps(function)
    def recorded(*args: Any, **kwargs: Any) -> Any:
        if not (recorder := recorder_for(label)):
            refuse_if_mocked(label)
            return function(*args, **kwargs)
        call = recorder.begin(label, function, args, kwargs, within := running_call())
        with running(recorder, call):
            plan = recorder.plan(call, within)
            if not plan.answer:
                result = function(*args, **kwargs)
            else:
                result = _stand_in(plan) if _is_awaited(function) else plan.stand_in()
        # An async function under another, sync, decorator.
        if inspect.iscoroutine(result):
            return _awaited(recorder, call, plan, result)
        result = plan.result(result)
        recorder.end(call, result)
        return result

    @functools.wraps(function)
    async def recorded_async(*args: Any, **kwargs: Any) -> Any:
        if not (recorder := recorder_for(label)):
            refuse_if_mocked(label)
            return await function(*args, **kwargs)
        call = recorder.begin(label, function, args, kwargs, within := running_call())
        with running(recorder, call):
            plan = recorder.plan(call, within)
            work = _stand_in(plan) if plan.answer else function(*args, **kwargs)
        return await _awaited(recorder, call, plan, work)

    wrapper = recorded_async if inspect.iscoroutinefunction(function) else recorded
    note_decorated(wrapper, label)
    return wrapper


def retrieved(
    text: str,
    *,
    source: str | None = None,
    category: str | None = None,
    updated: "date | str | None" = None,
    **more: Any,
) -> None:
    """Record a document that the agent read, as a `context` step. Outside a trial, do nothing.

    Example:
        retrieved(page.text, source="policies/returns.md", updated=page.date)
    """
    if recorder := recorder_for("retrieved"):
        recorder.document(text, source=source, category=category, updated=updated, **more)


@contextmanager
def running(recorder: "Recorder", call: "Sighting") -> Iterator[None]:
    outer = context.get()
    try:
        with entered(outer._replace(within=call)) if outer else nullcontext():
            yield
    except BaseException as error:
        recorder.fail(call, error)
        raise


def _is_awaited(function: Callable[..., Any]) -> bool:
    """With no loop running, a sync decorator around an async function must be running it itself."""
    asyncio = sys.modules.get("asyncio")
    has_loop = bool(asyncio and asyncio._get_running_loop())
    return has_loop and inspect.iscoroutinefunction(inspect.unwrap(function))


async def _stand_in(plan: "Plan") -> Any:
    return plan.stand_in()


async def _awaited(recorder: "Recorder", call: "Sighting", plan: "Plan", work: Awaitable[T]) -> Any:
    with running(recorder, call):
        result = plan.result(await work)
    recorder.end(call, result)
    return result
