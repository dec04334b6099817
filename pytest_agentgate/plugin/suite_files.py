"""Collects a suite file as a module of test functions, so that both run alike."""

from collections.abc import Iterable
from types import ModuleType
from typing import Any

import pytest

from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.markers import SKIP


class SuiteModule(pytest.Module):
    """Without `--agent-gate` the file is not read, and nothing heavy is imported."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.obj = ModuleType(self.path.stem)
        self.obj.__file__ = str(self.path)

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        if not self.config.pluginmanager.has_plugin("agentgate-skip"):
            return self._gated()
        return self._items("suite", pytestmark=[SKIP.mark])

    def _gated(self) -> list[pytest.Function]:
        from pytest_agentgate.common.errors import UsageError
        from pytest_agentgate.plugin.collection import SKIPPED_BY_ITS_FILE, SPEC, Misuse
        from pytest_agentgate.suite.file import load_suite_file

        try:
            file = load_suite_file(self.path)
            suites = file.suites(self.path.parent)
            if not suites and not file.model_fields_set & {"online", "bad_cases"}:
                raise UsageError(
                    "nothing to grade; add a `dataset`, or an `online` section if the file is for "
                    "`agentgate eval` and `agentgate watch`"
                )
        except UsageError as error:
            raise Misuse(self.nodeid, error) from None
        if not suites:
            reason = "it has no dataset, and no bad case yet"
            return self._items(file.name, pytestmark=[pytest.mark.skip(reason=reason).mark])
        items = []
        for name, spec in suites.items():
            own = self._items(name, **{SPEC: spec})
            if file.skip_without_judge and _lacks_judge(own[0]):
                for item in own:
                    item.add_marker(pytest.mark.skip(reason="no judge is configured"))
                    item.stash[SKIPPED_BY_ITS_FILE] = True
            items += own
        return items

    def _items(self, name: str, **attributes: Any) -> list[pytest.Function]:
        def suite_file() -> None:
            """The file's rules and rubrics do all the checking."""

        for attribute, value in {"__test__": True, **attributes}.items():
            setattr(suite_file, attribute, value)
        setattr(self.obj, name, suite_file)
        items: list[pytest.Function] = self.ihook.pytest_pycollect_makeitem(
            collector=self, name=name, obj=suite_file
        )
        for item in items:
            compat.report_at(item, self.path)
        return items


def _lacks_judge(item: pytest.Function) -> bool:
    """Whether the item needs a judge, and neither the settings nor the project give one."""
    from pytest_agentgate.plugin import fixtures
    from pytest_agentgate.plugin.runner import RUNNER

    settings = item.config.stash[RUNNER].session.settings
    fixture = dict(compat.fixtures_of(item)).get("judge")
    is_default = fixture is not None and fixture.func.__module__ == fixtures.__name__
    return is_default and not (settings.judge_model or settings.replay)
