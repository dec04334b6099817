"""What it means when a user's rule returns None, worked out from its compiled code.

None is how a function of asserts ends well. It is also how a predicate fails, as in
`return re.search(...)`, and what a function returns whose asserts never ran.
"""

import dis
import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Literal

# "asserts": None is a pass if an assert ran. "objects": it raises or returns False where it finds
# fault, so None is a pass. "predicate": None is no answer. "inert": it has no way to fail.
Style = Literal["asserts", "objects", "predicate", "inert"]


@dataclass(frozen=True, slots=True)
class _Code:
    assert_lines: frozenset[int]
    raises: bool
    calls: bool
    returns_computed: bool
    returned_constants: tuple[Any, ...]


@functools.lru_cache(maxsize=4096)
def _read(code: CodeType) -> _Code:
    steps = [step for step in dis.get_instructions(code) if step.opname != "NOP"]
    assert_lines = {
        line
        for step in steps
        if _is_part_of_assert(step) and (place := step.positions) and place.lineno
        for line in range(place.lineno, (place.end_lineno or place.lineno) + 1)
    }
    constants, computed = [], False
    for before, step in pairwise(steps):
        if step.opname == "RETURN_CONST":
            constants.append(step.argval)
        elif step.opname == "RETURN_VALUE":
            if before.opname == "LOAD_CONST" and not step.is_jump_target:
                constants.append(before.argval)
            else:
                computed = True
    raises = any(
        step.opname == "RAISE_VARARGS" and step.positions.lineno not in assert_lines
        for step in steps
        if step.positions
    )
    calls = any(step.opname.startswith("CALL") for step in steps)
    return _Code(frozenset(assert_lines), raises, calls, computed, tuple(constants))


def _is_part_of_assert(step: dis.Instruction) -> bool:
    if step.opname == "LOAD_ASSERTION_ERROR":
        return True
    if step.opname == "LOAD_COMMON_CONSTANT":
        return step.argrepr == "AssertionError"
    # pytest rewrites an assert into a `raise` whose message this helper of its own formats.
    return step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval == "_format_explanation"


def _function(callable_: Any) -> FunctionType | None:
    """The Python function behind a decorator, a partial, a method or a callable object."""
    while isinstance(callable_, functools.partial):
        callable_ = callable_.func
    if not (inspect.isroutine(callable_) or inspect.isclass(callable_)) and callable(callable_):
        callable_ = type(callable_).__call__
    callable_ = getattr(callable_, "__func__", callable_)
    if inspect.isroutine(callable_):
        callable_ = inspect.unwrap(callable_)
    return callable_ if isinstance(callable_, FunctionType) else None


def _helpers(function: FunctionType) -> Iterator[_Code]:
    """The code of the functions that it names, such as `check_call` or `pytest.fail`."""
    names = function.__code__.co_names
    named = [function.__globals__[name] for name in names if name in function.__globals__]
    named += inspect.getclosurevars(function).nonlocals.values()
    for module in [value for value in named if isinstance(value, ModuleType)]:
        named += [vars(module)[name] for name in names if name in vars(module)]
    for value in named:
        if helper := _function(value):
            yield _read(helper.__code__)


@functools.lru_cache(maxsize=4096)
def _style(function: FunctionType) -> Style:
    code = _read(function.__code__)
    silent = [helper for helper in _helpers(function) if not helper.returns_computed]
    delegates = any(helper.assert_lines for helper in silent)
    if code.returns_computed:
        # `return check(run)` passes on the None of a helper that asserts.
        return "asserts" if delegates and not code.assert_lines else "predicate"
    if True in code.returned_constants and not (code.assert_lines or code.raises):
        return "predicate"
    if code.raises or False in code.returned_constants or any(h.raises for h in silent):
        return "objects"
    return "asserts" if code.assert_lines or code.calls else "inert"


def style_of(check: Callable[..., Any]) -> Style:
    function = _function(check)
    return _style(function) if function else "predicate"


class AssertWatch:
    """Calls a check, and notes whether any assert ran in it or in what it called."""

    def __init__(self, check: Callable[..., Any]) -> None:
        self._check = check
        self.asserted = False

    def __call__(self, *arguments: Any) -> Any:
        with self._tracing():
            returned = self._check(*arguments)
        return _Traced(returned, self._tracing) if inspect.isawaitable(returned) else returned

    @contextmanager
    def _tracing(self) -> Iterator[None]:
        # A thread has one trace function, and a debugger's or coverage's must not be displaced.
        self.asserted = self.asserted or sys.gettrace() is not None
        if self.asserted:
            yield
            return
        tracer = self._entered
        sys.settrace(tracer)
        try:
            yield
        finally:
            if sys.gettrace() is tracer:
                sys.settrace(None)

    def _entered(self, frame: FrameType, event: str, argument: Any) -> Any:
        return None if self.asserted or not _read(frame.f_code).assert_lines else self._stepped

    def _stepped(self, frame: FrameType, event: str, argument: Any) -> Any:
        if frame.f_lineno in _read(frame.f_code).assert_lines:
            self.asserted = True
        return self._stepped


@dataclass(frozen=True, slots=True)
class _Traced:
    """Traces a coroutine only while it runs, since other rules share its thread."""

    work: Awaitable[Any]
    tracing: Callable[[], Any]

    def __await__(self) -> Generator[Any, Any, Any]:
        steps = self.work.__await__()
        resume: Callable[[], Any] = functools.partial(steps.send, None)
        while True:
            try:
                with self.tracing():
                    waiting_for = resume()
            except StopIteration as stop:
                return stop.value
            try:
                resume = functools.partial(steps.send, (yield waiting_for))
            except BaseException as error:
                resume = functools.partial(steps.throw, error)
