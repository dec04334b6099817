"""Whether an item's fixtures let it start before its turn."""

import inspect
import site
from dataclasses import dataclass
from typing import Any

import pytest

from pytest_agentgate.plugin import compat

# They change nothing that an agent could see, or are the plugin's own.
_HARMLESS = {
    "case",
    "run",
    "verdict",
    "evaluate",
    "request",
    "record_property",
    "tmp_path",
    "tmpdir",
}
_INSTALLED = (*site.getsitepackages(), site.getusersitepackages())
_SCOPE_NODES: dict[str, Any] = {
    "class": pytest.Class,
    "module": pytest.Module,
    "package": pytest.Package,
}


@dataclass(frozen=True)
class Needs:
    """The fixtures of one test function, less those that do not matter to its agent."""

    # Those that outlive one test, by name.
    shared: dict[str, pytest.FixtureDef[Any]]
    # Why each of its items must wait for its turn, if they must.
    serial: str | None


class FixtureScopes:
    def __init__(self) -> None:
        self._needs: dict[int, Needs] = {}
        # The project's fixtures that end before the session does.
        self._set_up: set[pytest.FixtureDef[Any]] = set()

    def needs(self, item: pytest.Function) -> Needs:
        key = compat.fixtures_key(item)
        if key not in self._needs:
            self._needs[key] = _needs(item)
        return self._needs[key]

    def shares_world(self, current: pytest.Function, later: pytest.Function) -> bool:
        """Whether the fixtures that are alive now are those that `later` will see."""
        wanted = self.needs(later)
        if wanted.serial:
            return False
        for name, fixture in wanted.shared.items():
            live = compat.live_fixture(fixture)
            if live is None or live.parameter is not _parameters(later).get(name):
                return False
        return self.outlasts(current, later)

    def outlasts(self, current: pytest.Item, later: pytest.Item) -> bool:
        """Whether every fixture that is alive now still is when `later` runs."""
        return current.parent is later.parent or all(
            current.getparent(kind) is later.getparent(kind)
            for fixture in self._set_up
            if compat.live_fixture(fixture) and (kind := _SCOPE_NODES.get(fixture.scope))
        )

    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> None:
        if fixturedef.scope in _SCOPE_NODES and not _is_installed(fixturedef):
            self._set_up.add(fixturedef)

    def value(self, item: pytest.Function, name: str) -> Any:
        """The value that a fixture will have for `item`, given that it shares the present world."""
        fixture = self.needs(item).shared.get(name)
        live = compat.live_fixture(fixture) if fixture else None
        return live.value if live else _parameters(item)[name]


def _needs(item: pytest.Function) -> Needs:
    asked = compat.fixtures_asked_for(item)
    shared, serial = {}, None
    for name, fixture in compat.fixtures_of(item):
        if fixture is None:
            serial = serial if name == "request" else f"the fixture `{name}` is not defined"
        elif _is_installed(fixture) and name not in asked:
            continue
        elif fixture.scope != "function" and (fixture.scope != "class" or item.cls):
            shared[name] = fixture
        elif name not in _HARMLESS:
            serial = serial or (
                f"its fixture `{name}` is function-scoped; widen the scope, or give the agent "
                "fresh state with per_case()"
            )
    return Needs(shared, serial)


def _is_installed(fixture: pytest.FixtureDef[Any]) -> bool:
    """Another plugin's own fixture. pytest's wrappers of `setup_function` are the project's."""
    file = getattr(getattr(inspect.unwrap(fixture.func), "__code__", None), "co_filename", "")
    return file.startswith(_INSTALLED) and not compat.wraps_setup_function(fixture)


def _parameters(item: pytest.Function) -> dict[str, object]:
    return item.callspec.params if hasattr(item, "callspec") else {}
