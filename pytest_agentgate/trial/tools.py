"""`@tool` and `retrieved`. Production code imports them, so they need no other library."""

import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast, overload

from pytest_agentgate.trial.current import context, entered, observed

if TYPE_CHECKING:
    from datetime import date

    from pytest_agentgate.model.run import ToolCall
    from pytest_agentgate.trial.recorder import Recorder

P = ParamSpec("P")
T = TypeVar("T")


@overload
def tool(function: Callable[P, T], /) -> Callable[P, T]: ...
@overload
def tool(*, name: str) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record each call of a function or method during a gated trial. Elsewhere it does nothing.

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
        if not (recorder := _recorder(label)):
            return function(*args, **kwargs)
        call = recorder.begin(label, function, args, kwargs, _enclosing_call())
        with _running(recorder, call):
            result = function(*args, **kwargs)
        # An async function under another, sync, decorator.
        if inspect.iscoroutine(result):
            return _awaited(recorder, call, result)
        return recorder.end(call, result)

    @functools.wraps(function)
    async def recorded_async(*args: Any, **kwargs: Any) -> Any:
        if not (recorder := _recorder(label)):
            return await function(*args, **kwargs)
        call = recorder.begin(label, function, args, kwargs, _enclosing_call())
        with _running(recorder, call):
            return recorder.end(call, await function(*args, **kwargs))

    return recorded_async if inspect.iscoroutinefunction(function) else recorded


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
    if recorder := _recorder("retrieved"):
        recorder.document(text, source=source, category=category, updated=updated, **more)


def _enclosing_call() -> "ToolCall | None":
    outer = context.get()
    return outer.within if outer else None


@contextmanager
def _running(recorder: "Recorder", call: "ToolCall") -> Iterator[None]:
    outer = context.get()
    try:
        with entered(outer._replace(within=call)) if outer else nullcontext():
            yield
    except BaseException as error:
        recorder.fail(call, error)
        raise


async def _awaited(recorder: "Recorder", call: "ToolCall", work: Awaitable[T]) -> T:
    with _running(recorder, call):
        return recorder.end(call, await work)


def _recorder(name: str) -> "Recorder | None":
    found = context.get()
    if found and not found.is_agent:
        return None
    if found and found.trial.recorder and not found.trial.recorder.is_complete:
        return found.trial.recorder
    if observed and (found or _may_be_an_agents_thread()):
        for trial in observed.copy():
            if trial.recorder:
                trial.recorder.stray = name
    return None


def _may_be_an_agents_thread() -> bool:
    """Test bodies run on the main thread, and rules on ours."""
    thread = threading.current_thread()
    return thread is not threading.main_thread() and not thread.name.startswith("agentgate-")
