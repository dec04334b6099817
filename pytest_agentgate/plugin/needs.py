"""What a test's fixtures ask of the way in which its cases are run."""

import gc
import sys
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

import pytest

from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.collection import GATED

# They change nothing that an agent could see, or are this plugin's own.
_INERT = {"case", "run", "verdict", "evaluate", "request", "record_property", "tmp_path", "tmpdir"}


def _records_or_blocks(item: pytest.Item) -> bool:
    marked = item.get_closest_marker("vcr") or item.get_closest_marker("block_network")
    return bool(marked or item.config.getoption("--block-network", False))


def _has_django_settings(item: pytest.Item) -> bool:
    conf = sys.modules.get("django.conf")
    return bool(conf and conf.settings.configured)


# Plugins that give every test fixtures which do nothing unless this holds.
_IN_USE: dict[str, Callable[[pytest.Item], bool]] = {
    "pytest_recording": _records_or_blocks,
    "pytest_django": _has_django_settings,
}


@dataclass(frozen=True)
class Needs:
    """The fixtures of one test function, less those that are inert."""

    # Those that outlive one test, by name.
    shared: dict[str, pytest.FixtureDef[Any]]
    # Those that are set up for each test, by name; None for one that is not defined.
    per_test: dict[str, pytest.FixtureDef[Any] | None]

    @classmethod
    def of(cls, item: pytest.Function, also_inert: Collection[str] = ()) -> "Needs":
        needs = cls({}, {})
        for name, fixture in _fixtures_in_use(item).items():
            if fixture and fixture.scope != "function" and (fixture.scope != "class" or item.cls):
                needs.shared[name] = fixture
            elif name not in _INERT and name not in also_inert:
                needs.per_test[name] = fixture
        if item.stash[GATED].body.requests_fixtures and "request" not in also_inert:
            needs.per_test["request"] = None
        return needs


def _fixtures_in_use(item: pytest.Function) -> dict[str, pytest.FixtureDef[Any] | None]:
    """Without an idle plugin's fixtures, or those of pytest's own that only they ask for."""
    fixtures, asked = dict(compat.fixtures_of(item)), set(compat.fixtures_asked_for(item))
    for_idle: set[str] = set()
    for_others = set(asked)
    for name, fixture in list(fixtures.items()):
        plugin, wants = _package(fixture), fixture.argnames if fixture else ()
        if plugin in _IN_USE and name not in asked and not _IN_USE[plugin](item):
            del fixtures[name]
            for_idle.update(wants)
        else:
            for_others.update(wants)
    unwanted = {name for name in for_idle - for_others if _package(fixtures.get(name)) == "_pytest"}
    return {name: fixture for name, fixture in fixtures.items() if name not in unwanted}


def _package(fixture: pytest.FixtureDef[Any] | None) -> str:
    return (fixture.func.__module__ or "").partition(".")[0] if fixture else ""


def holds_thread_bound_database(values: Iterable[object]) -> bool:
    """Whether an sqlite3 connection that refuses other threads lies near one of `values`."""
    sqlite3 = sys.modules.get("sqlite3")
    near = list(values)
    # A function's closure, or a method's object and its attributes, and those of its helpers.
    for _ in range(6):
        if sqlite3 is None or len(near) > 10_000:
            break
        for connection in [value for value in near if issubclass(type(value), sqlite3.Connection)]:
            with ThreadPoolExecutor(1) as other_thread:
                if other_thread.submit(connection.cursor).exception():  # type: ignore[attr-defined]
                    return True
        near = list({id(part): part for value in near for part in _parts(value)}.values())
    return False


def _parts(value: Any) -> Iterable[object]:
    if type(value) is FunctionType:
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        return [*(value.__closure__ or ()), *used]
    is_shared_by_all = issubclass(type(value), type | ModuleType | pytest.Config)
    return () if is_shared_by_all else gc.get_referents(value)
