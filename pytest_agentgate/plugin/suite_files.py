"""Collects a suite file as a module of marked test functions, so that both run alike."""

from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pytest

from pytest_agentgate.plugin.markers import SKIP

if TYPE_CHECKING:
    from pytest_agentgate.suite.spec import SuiteSpec


class SuiteModule(pytest.Module):
    """Without `--agent-gate` the file is not read, and nothing heavy is imported."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.obj = ModuleType(self.path.stem)
        self.obj.__file__ = str(self.path)

    def collect(self) -> Iterable[pytest.Item | pytest.Collector]:
        if not self.config.pluginmanager.has_plugin("agentgate-skip"):
            return self._gated()
        return self._items("suite", [SKIP])

    def _gated(self) -> list[pytest.Function]:
        from pytest_agentgate.common.errors import UsageError
        from pytest_agentgate.common.secrets import redact
        from pytest_agentgate.common.text import printable
        from pytest_agentgate.plugin.collection import USAGE_ERROR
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
            message = f"{USAGE_ERROR} in {self.nodeid}: {error}"
            raise self.CollectError(printable(redact(message))) from None
        if not suites:
            reason = "it has no dataset, and no bad case yet"
            return self._items(file.name, [pytest.mark.skip(reason=reason)])
        items = []
        for name, spec in suites.items():
            own = self._items(name, list(_marks(spec)))
            if file.skip_without_judge and _lacks_judge(own[0]):
                for item in own:
                    item.add_marker(pytest.mark.skip(reason="no judge is configured"))
            items += own
        return items

    def _items(self, name: str, marks: list[pytest.MarkDecorator]) -> list[pytest.Function]:
        def suite_file() -> None:
            """The file's rules and rubrics do all the checking."""

        vars(suite_file).update(__test__=True, pytestmark=[mark.mark for mark in marks])
        setattr(self.obj, name, suite_file)
        items: list[pytest.Function] = self.ihook.pytest_pycollect_makeitem(
            collector=self, name=name, obj=suite_file
        )
        for item in items:
            # Reports point at the suite file, not at the function above.
            vars(item)["reportinfo"] = lambda title=item.name: (self.path, 0, title)
        return items


def _marks(spec: "SuiteSpec") -> Iterator[pytest.MarkDecorator]:
    """Nearest first, as pytest lists the markers of a function."""
    mark = pytest.mark
    for name in ("dataset", "rubric"):
        for options in reversed(getattr(spec, name)):
            yield getattr(mark, name)(**dict(options))
    for name in ("pairwise", "calibration", "gate"):
        if options := getattr(spec, name):
            yield getattr(mark, name)(**{k: getattr(options, k) for k in options.model_fields_set})
    if spec.hard_gate:
        yield mark.hard_gate.with_args(*spec.hard_gate)
    if spec.agent is not None:
        yield mark.agent.with_args(spec.agent)


def _lacks_judge(item: pytest.Function) -> bool:
    """Whether the item needs a judge, and neither the settings nor the project give one."""
    from pytest_agentgate.plugin import fixtures
    from pytest_agentgate.plugin.liveness import Liveness
    from pytest_agentgate.plugin.runner import RUNNER

    settings = item.config.stash[RUNNER].engine.settings
    fixture = Liveness().needs(item).shared.get("judge")
    is_default = fixture is not None and fixture.func.__module__ == fixtures.__name__
    return is_default and not (settings.judge_model or settings.replay)
