"""Collects what `@tool` and `retrieved` report during one trial."""

import contextlib
import copy
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from pytest_agentgate.common.jsonio import as_text, plain
from pytest_agentgate.inputs.transcripts.shapes import is_model
from pytest_agentgate.inputs.transcripts.steps import settle
from pytest_agentgate.model.run import Step, ToolCall

T = TypeVar("T")
_UNFINISHED = "the call had not ended when the agent answered"


class Recorder:
    def __init__(self) -> None:
        # A tool that was called meanwhile by a thread or task which belongs to no trial.
        self.stray: str | None = None
        # A later call comes from a worker that outlived the trial, and may be serving another.
        self.is_complete = False
        self._steps: list[Step] = []
        self._lock = threading.Lock()
        self._turn = 0
        # Whether every call of this turn is still in flight, so that one more is parallel to all.
        self._turn_is_open = False

    def begin(
        self,
        name: str,
        function: Callable[..., Any],
        args: Any,
        kwargs: dict[str, Any],
        enclosing: ToolCall | None,
    ) -> ToolCall:
        call = ToolCall(name, _snapshot(_named(function, args, kwargs)), error=_UNFINISHED)
        with self._lock:
            if not self._turn_is_open or (enclosing and enclosing.turn == self._turn):
                self._turn += 1
            self._turn_is_open = True
            call.turn = self._turn
            self._steps.append(Step("tool", call=call))
        return call

    def fail(self, call: ToolCall, error: BaseException) -> None:
        self._close(call)
        call.error = f"{type(error).__name__}: {error}".removesuffix(": ")

    def end(self, call: ToolCall, result: T) -> T:
        self._close(call)
        call.error = None
        settle(call, _snapshot(result), None)
        return result

    def document(self, text: Any, **facts: Any) -> None:
        meta = plain(_snapshot({name: v for name, v in facts.items() if v is not None}))
        with self._lock:
            self._steps.append(Step("context", as_text(_snapshot(text)), meta=meta or None))

    def take(self) -> list[Step]:
        """The steps since the last time."""
        with self._lock:
            steps, self._steps = self._steps, []
            self._turn_is_open = False
        return steps

    def _close(self, call: ToolCall) -> None:
        with self._lock:
            if call.turn == self._turn:
                self._turn_is_open = False


def _named(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments that were passed, by name, even where they do not fit the signature."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    named = dict(zip(names, args, strict=False))
    if names[:1] in (["self"], ["cls"]):
        named.pop(names[0], None)
    if rest := args[len(names) :]:
        named[next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")] = list(rest)
    return named | kwargs


def _snapshot(value: Any) -> Any:
    """The value as it is now, since the agent may change it later. It never breaks the call."""
    try:
        return _copied(value)
    except Exception:
        return object.__repr__(value)


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, list) or type(value) is tuple:
        return [_copied(item) for item in value]
    if isinstance(value, Iterator):
        # Storing it would use it up.
        return repr(value)
    if isinstance(value, set) or is_model(value):
        with contextlib.suppress(Exception):
            return copy.deepcopy(value)
    return value
