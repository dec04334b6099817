"""Calls the hooks of `conftest.py` files and plugins, with or without pytest."""

import importlib.util
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import pluggy

from pytest_agentgate import hookspecs
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.imports import import_object
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.model.record import CaseRecord, Check, RunRecord, SuiteRecord
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.parsing import RuleMakers

_PREFIX = "pytest_agentgate_"


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> Any:
        """As in pytest, a function is a hook by its name, and needs no decorator."""
        if not name.startswith(_PREFIX) or not callable(getattr(plugin, name)):
            return None
        return super().parse_hookimpl_opts(plugin, name) or {}


class Hooks:
    def __init__(self, settings: Settings) -> None:
        self._manager = _Manager("pytest")
        self._manager.add_hookspecs(hookspecs)
        self._hook = self._manager.hook
        for name in settings.plugins:
            self.register(import_object(name, settings.root))

    @classmethod
    def without_pytest(cls, settings: Settings, suite_files: Iterable[Path]) -> "Hooks":
        """With the plugins and `conftest.py` files that pytest would load for these files."""
        hooks = cls(settings)
        if not os.environ.get("PYTEST_DISABLE_PLUGIN_AUTOLOAD"):
            for point in filter(_may_have_hooks, entry_points(group="pytest11")):
                hooks.register(point.load())
        names = os.environ.get("PYTEST_PLUGINS", "").split(",")
        for path in _conftests(settings.root, suite_files):
            conftest = _imported(path)
            hooks.register(conftest)
            listed = getattr(conftest, "pytest_plugins", [])
            names += listed.split(",") if isinstance(listed, str) else listed
        for name in filter(None, names):
            # pytest finds its own plugins, such as `pytester`, under names that are no module's.
            if importlib.util.find_spec(name.partition(".")[0]):
                hooks.register(import_object(name, settings.root))
        return hooks

    def register(self, plugin: object) -> None:
        has_hooks = any(name.startswith(_PREFIX) for name in dir(plugin))
        if has_hooks and not self._manager.is_registered(plugin):
            try:
                self._manager.register(plugin, name=str(id(plugin)))
                self._manager.check_pending()
            except pluggy.PluginValidationError as error:
                raise UsageError(str(error)) from None

    def rules(self) -> RuleMakers:
        tables = self._hook.pytest_agentgate_rules()
        return {name: maker for table in tables for name, maker in table.items()}

    def read_rows(self, path: Path) -> Iterable[Any] | None:
        rows: Iterable[Any] | None = self._hook.pytest_agentgate_read_rows(path=path)
        return rows

    def to_run(self, value: Any) -> Run:
        return self._hook.pytest_agentgate_to_run(value=value) or to_run(value)

    @property
    def adds_checks(self) -> bool:
        return bool(self._hook.pytest_agentgate_checks.get_hookimpls())

    def checks(self, suite: SuiteRecord) -> Iterator[Check]:
        for checks in self._hook.pytest_agentgate_checks(suite=suite):
            yield from (replace(check, suite=suite.name) for check in checks)

    def case_finished(self, case: CaseRecord) -> None:
        self._hook.pytest_agentgate_case_finished(case=case)

    def run_finished(self, record: RunRecord, folder: Path) -> None:
        self._hook.pytest_agentgate_run_finished(record=record, folder=folder)


def _may_have_hooks(point: EntryPoint) -> bool:
    """Some pytest plugins take seconds to import, so those that plainly have none are spared."""
    if point.module.startswith("pytest_agentgate."):
        return False
    if point.dist is None or any("agentgate" in need for need in point.dist.requires or ()):
        return True
    module = Path(str(point.dist.locate_file(point.module.replace(".", "/"))))
    file = module / "__init__.py" if module.is_dir() else module.with_suffix(".py")
    return not file.is_file() or _PREFIX.encode() in file.read_bytes()


def _conftests(root: Path, suite_files: Iterable[Path]) -> list[Path]:
    """Outermost first. One that has only fixtures is not run, as it may need pytest's session."""
    folders = {f for file in suite_files for f in file.parents if f.is_relative_to(root)}
    files = [f / "conftest.py" for f in sorted(folders) if (f / "conftest.py").is_file()]
    words = (_PREFIX.encode(), b"pytest_plugins")
    return [file for file in files if any(word in file.read_bytes() for word in words)]


def _imported(path: Path) -> object:
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location("conftest", path)
    assert spec and spec.loader
    module = sys.modules["conftest"] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise UsageError(f"cannot load the hooks in {path}: {error!r}") from None
    return module
