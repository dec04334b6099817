"""Which fixtures are alive, and on which event loops they were made."""

import asyncio
import inspect
import sys
from collections.abc import Collection, Generator
from contextlib import suppress
from typing import Any

import pytest

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.needs import Needs
from pytest_agentgate.trial.own_thread import Loop

_SCOPE_NODES: dict[str, Any] = {
    "class": pytest.Class,
    "module": pytest.Module,
    "package": pytest.Package,
}


class FixtureScopes:
    def __init__(self, inert: Collection[str]) -> None:
        self._inert = inert
        self._needs: dict[tuple[int, int], Needs] = {}
        # The fixtures that end before the session does.
        self._set_up: set[pytest.FixtureDef[Any]] = set()
        # Of each async fixture. None where it ran on no asyncio loop.
        self._loops: dict[pytest.FixtureDef[Any], Loop | None] = {}

    def needs(self, item: pytest.Function) -> Needs:
        # A marker on one parameter, such as `vcr`, can put a plugin to use.
        key = compat.fixtures_key(item), hash(tuple([mark.name for mark in item.own_markers]))
        if key not in self._needs:
            self._needs[key] = Needs.of(item, self._inert)
        return self._needs[key]

    def are_alive(self, current: pytest.Function, later: pytest.Function) -> bool:
        """Whether the shared fixtures that are alive now are those that `later` will see."""
        for name, fixture in self.needs(later).shared.items():
            live = compat.live_fixture(fixture)
            if live is None or live.parameter is not _parameters(later).get(name):
                return False
        return self.outlast(current, later)

    def outlast(self, current: pytest.Item, later: pytest.Item) -> bool:
        """Whether every fixture that is alive now still is when `later` runs."""
        return current.parent is later.parent or all(
            current.getparent(kind) is later.getparent(kind)
            for fixture in self._set_up
            if compat.live_fixture(fixture) and (kind := _SCOPE_NODES.get(fixture.scope))
        )

    def value(self, item: pytest.Function, name: str) -> Any:
        """The value that a fixture will have for `item`, whose shared fixtures are alive."""
        fixture = self.needs(item).shared.get(name)
        live = compat.live_fixture(fixture) if fixture else None
        if live is None and name not in _parameters(item):
            raise UsageError(f"the fixture `{name}` is not set up yet")
        return live.value if live else _parameters(item)[name]

    def loop(self, item: pytest.Function, agent: object) -> Loop | None:
        """The loop of the item's async fixtures: above all, that of the agent's own."""
        if not self._loops:
            return None
        needs = self.needs(item)
        fixtures = needs.per_test | needs.shared
        for name in sorted(fixtures, key=lambda name: name != agent):
            fixture = fixtures[name]
            if fixture is None or fixture not in self._loops:
                continue
            if (loop := self._loops[fixture]) and not loop.is_closed():
                return loop
            if loop is None and name == agent and "trio" in sys.modules:
                raise UsageError(
                    f"`{name}` was not made on an asyncio loop, so the gate cannot call it; use "
                    "the asyncio backend, or await the agent in the body and use `evaluate`"
                )
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.scope in _SCOPE_NODES:
            self._set_up.add(fixturedef)
        function = inspect.unwrap(fixturedef.func)
        is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
        if not is_async or sys.getprofile():
            return (yield)

        # Neither pytest-asyncio nor anyio tells which loop runs a fixture. So look, at each call
        # that Python makes, until the fixture's own code begins.
        def look(frame: Any, event: str, argument: Any) -> None:
            if frame.f_code is function.__code__:
                sys.setprofile(None)
                with suppress(RuntimeError):
                    self._loops[fixturedef] = asyncio.get_running_loop()

        self._loops[fixturedef] = None
        sys.setprofile(look)
        try:
            return (yield)
        finally:
            sys.setprofile(None)


def _parameters(item: pytest.Function) -> dict[str, object]:
    return item.callspec.params if hasattr(item, "callspec") else {}
