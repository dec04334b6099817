"""The functions that `@tool` has decorated. It needs only the standard library."""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

# Each with its name as a tool, and the module that it was defined in.
_decorated: WeakKeyDictionary[Any, tuple[str, ModuleType | None]] = WeakKeyDictionary()


def note_decorated(function: Callable[..., Any], name: str) -> None:
    _decorated[function] = name, sys.modules.get(function.__module__)


def decorated_names() -> set[str]:
    """The tools that `@tool` records, but for those of modules that have been unloaded."""
    # From a copy, since another thread may be decorating.
    functions = filter(None, (reference() for reference in _decorated.keyrefs()))
    return {
        name
        for name, module in map(_decorated.__getitem__, functions)
        if module is None or sys.modules.get(module.__name__) is module
    }
