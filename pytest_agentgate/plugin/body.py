"""What a gated test's own function does, and a way to run the agent just before it."""

import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import CellType, FunctionType, MethodType
from typing import Any

import pytest

from pytest_agentgate.common.errors import UsageError

Function = Callable[..., Any]
# What `...`, `pass` and a docstring compile to, in a sync or an async function.
_NOTHING = {
    "CALL_INTRINSIC_1",
    "COPY_FREE_VARS",
    "LOAD_CONST",
    "NOP",
    "POP_TOP",
    "RERAISE",
    "RESUME",
    "RETURN_CONST",
    "RETURN_GENERATOR",
    "RETURN_VALUE",
}
# A test takes these fixtures only in order to patch.
_PATCHERS = {"monkeypatch", "mocker"}


@dataclass(frozen=True)
class Body:
    # The function as it was written, inside any decorators.
    function: Function
    # Where the innermost decorator keeps it.
    cell: CellType | None
    # Whether another function can be put in its place.
    is_reachable: bool
    is_empty: bool
    # Whether it patches with a fixture, which the agent must then wait for.
    patches: bool
    # Whether it sets up fixtures that its arguments do not name. Any of them may patch.
    requests_fixtures: bool

    @classmethod
    def of(cls, test: Any, name: str) -> "Body":
        function, wrapper = getattr(test, "__func__", test), None
        while inner := _wrapped(function, name):
            function, wrapper = inner, function
        cell = next((cell for cell, value in _closure(wrapper) if value is function), None)
        instructions = list(dis.get_instructions(function))
        is_empty = all(
            i.opname in _NOTHING and (i.argval is None or "CONST" not in i.opname)
            for i in instructions
        )
        used = {i.argval for i in instructions if isinstance(i.argval, str)}
        used.update(n for i in instructions if isinstance(i.argval, tuple) for n in i.argval)
        arguments = used & set(inspect.signature(function).parameters)
        requests_fixtures = "request" in arguments and "getfixturevalue" in used
        return cls(
            function,
            cell,
            is_reachable=bool(cell or not wrapper),
            is_empty=is_empty and not wrapper,
            patches=requests_fixtures or bool(_PATCHERS & arguments),
            requests_fixtures=requests_fixtures,
        )

    @property
    def is_decorated(self) -> bool:
        return self.cell is not None

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    def check_covers_agent(self) -> None:
        if not self.is_reachable:
            raise UsageError(
                "the agent runs before the test's body, and cannot be run inside its decorator; "
                "move the decorator's work to a fixture, or call the agent in the body and use "
                "`evaluate`"
            )

    @contextmanager
    def replaced(self, item: pytest.Function, stand_in: Function) -> Iterator[None]:
        """Have `stand_in` called in the function's place, inside its decorators."""
        if self.cell:
            self.cell.cell_contents = stand_in
        original = item.obj
        if self.function is getattr(original, "__func__", original):
            owner = getattr(original, "__self__", None)
            item.obj = stand_in if owner is None else MethodType(stand_in, owner)
        try:
            yield
        finally:
            item.obj = original
            if self.cell:
                self.cell.cell_contents = self.function


def _wrapped(function: Any, name: str, seen: tuple[Any, ...] = ()) -> Any:
    """What a decorator wraps. One without `functools.wraps` holds a function of the test's name."""
    if hasattr(function, "__wrapped__"):
        return function.__wrapped__
    held = [value for _, value in _closure(function) if inspect.isfunction(value)]
    others = [value for value in held if value is not function and value not in seen]
    seen = (*seen, function)
    return next((v for v in others if v.__name__ == name or _wrapped(v, name, seen)), None)


def _closure(function: Any) -> Iterator[tuple[CellType, Any]]:
    # A proxy, such as wrapt's, shows the closure of what it wraps.
    for cell in (function.__closure__ or ()) if type(function) is FunctionType else ():
        with suppress(ValueError):
            yield cell, cell.cell_contents
