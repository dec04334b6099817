"""`@tool` and `retrieved`. Production code imports them, so they need no other library."""

import functools
import inspect
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast, overload

if TYPE_CHECKING:
    from datetime import date

    from pytest_agentgate.agents.recorder import Recorder

P = ParamSpec("P")
T = TypeVar("T")

current: "ContextVar[Recorder | None]" = ContextVar("agentgate_recorder", default=None)
# Those of all trials that are under way.
listening: "set[Recorder]" = set()


@overload
def tool(function: Callable[P, T], /) -> Callable[P, T]: ...
@overload
def tool(*, name: str) -> Callable[[Callable[P, T]], Callable[P, T]]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record each call of a function or method during a gated trial. Elsewhere it does nothing."""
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
        call = recorder.begin(label, function, args, kwargs)
        with recorder.within(call):
            result = function(*args, **kwargs)
        # An async function under another, sync, decorator.
        if inspect.iscoroutine(result):
            return recorder.awaited(call, result)
        return recorder.end(call, result)

    @functools.wraps(function)
    async def recorded_async(*args: Any, **kwargs: Any) -> Any:
        if not (recorder := _recorder(label)):
            return await function(*args, **kwargs)
        call = recorder.begin(label, function, args, kwargs)
        with recorder.within(call):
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
    """Record a document that the agent read, as a `context` step. Outside a trial, do nothing."""
    if recorder := _recorder("retrieved"):
        recorder.document(text, source=source, category=category, updated=updated, **more)


def _recorder(name: str) -> "Recorder | None":
    recorder = current.get()
    if recorder and not recorder.is_complete:
        return recorder
    if listening and (recorder or _may_be_an_agents_thread()):
        for candidate in listening.copy():
            candidate.stray = name
    return None


def _may_be_an_agents_thread() -> bool:
    """Test bodies run on the main thread, and rules on ours."""
    thread = threading.current_thread()
    return thread is not threading.main_thread() and not thread.name.startswith("agentgate-")
