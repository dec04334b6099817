"""Wraps methods of libraries for a while, without importing any that the program does not."""

import functools
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Method = Callable[..., Any]


class Patches:
    """A context manager, at whose end everything is as it was."""

    def __init__(self) -> None:
        self._awaited: dict[str, Callable[[Any], None]] = {}
        self._wrapped: list[tuple[type, str, Method, Method]] = []

    def __enter__(self) -> "Patches":
        sys.meta_path.insert(0, self)
        return self

    def __exit__(self, *error: object) -> None:
        self._awaited.clear()
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        for owner, name, original, wrapper in reversed(self._wrapped):
            # A library that wrapped it after us keeps its wrapper. Ours then finds no trial.
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, original)

    def wrap(self, owner: type, name: str, wrapping: Callable[[Method], Method]) -> None:
        original = getattr(owner, name)
        wrapper = functools.wraps(original)(wrapping(original))
        setattr(owner, name, wrapper)
        self._wrapped.append((owner, name, original, wrapper))

    def when_imported(self, module: str, patch: Callable[[Any], None]) -> None:
        """Call `patch` with the module now if it is loaded, and otherwise once it is."""
        if module in sys.modules:
            patch(sys.modules[module])
        else:
            self._awaited[module] = patch

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Python's import system calls this, since it stands in `sys.meta_path`."""
        if name not in self._awaited:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                if spec.loader:
                    spec.loader = _ThenPatch(spec.loader, self._loaded)  # type: ignore[assignment]
                return spec
        return None

    def _loaded(self, module: ModuleType) -> None:
        if patch := self._awaited.get(module.__name__):
            patch(module)


class _ThenPatch:
    """Stands in for a module's loader until the module has run."""

    def __init__(self, loader: Any, loaded: Callable[[ModuleType], None]) -> None:
        self._loader, self._loaded = loader, loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._loaded(module)
