"""Turns each gated test into one item per case."""

import inspect
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pytest

from pytest_agentgate.agents.base import Agent
from pytest_agentgate.agents.spec import build_agent
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.heap import building
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import printable
from pytest_agentgate.model.case import Case
from pytest_agentgate.plugin.markers import gate_marks, is_test
from pytest_agentgate.plugin.suite_spec import suite_spec
from pytest_agentgate.suite.spec import SuiteSpec
from pytest_agentgate.suite.suite import Extensions, Suite, build_suite

PARAMETER = "agentgate_case"
USAGE_ERROR = "agentgate usage error"


@dataclass(frozen=True, slots=True)
class Slot:
    """What one item evaluates."""

    suite: Suite
    case: Case
    # The name of the agent's fixture, or the agent itself.
    agent: str | Agent | None


SLOT = pytest.StashKey[Slot]()


class Collection:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self.suites: dict[str, Suite] = {}
        self._config, self._settings = config, settings
        self._slots: dict[str, Slot] = {}
        self._generating: Suite | None = None

    @cached_property
    def extensions(self) -> Extensions:
        hook = self._config.hook
        return Extensions(
            rules=lambda: {
                k: v for rules in hook.pytest_agentgate_rules() for k, v in rules.items()
            },
            read_rows=lambda path: hook.pytest_agentgate_read_rows(path=path),
            to_run=lambda value: hook.pytest_agentgate_to_run(value=value),
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Module | pytest.Class, name: str, obj: Any
    ) -> Generator[None, Any, Any]:
        if not (is_test(collector, name, obj) and (marks := gate_marks(collector, obj))):
            return (yield)
        try:
            spec = suite_spec(marks)
            suite = self._suite(spec, collector, name, obj)
            agent = self._agent(spec, suite, collector)
        except UsageError as error:
            message = f"{USAGE_ERROR} in {collector.nodeid}::{name}: {error}"
            raise collector.CollectError(printable(redact(message))) from None
        needed = [agent] * isinstance(agent, str) + ["judge"] * suite.needs_judge
        self._generating = suite
        try:
            with building(), _using_fixtures(obj, needed):
                made = yield
        finally:
            self._generating = None
        self._assign(made if isinstance(made, list) else [made], suite, agent)
        return made

    @pytest.hookimpl(trylast=True)
    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if (suite := self._generating) and suite.cases:
            # No test asks for this name, so pytest drops it from the fixtures to be set up.
            metafunc.fixturenames.append(PARAMETER)
            skips = pytest.mark.skip
            cases = [
                pytest.param(c, marks=skips(reason=c.skip)) if c.skip else c for c in suite.cases
            ]
            metafunc.parametrize(PARAMETER, cases)

    def pytest_make_parametrize_id(self, val: object, argname: str) -> str | None:
        """An id from this hook is not escaped, so `退款` stays readable and selectable."""
        if argname != PARAMETER or not isinstance(val, Case):
            return None
        name = val.id if val.id.isprintable() else " ".join(printable(val.id).split())
        # pytest puts the id in an environment variable, which holds only the locale's characters.
        encoding = sys.getfilesystemencoding()
        return name.encode(encoding, "backslashreplace").decode(encoding)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any], report: Any) -> None:
        """A rule with a bad argument is refused while its test module is being imported."""
        if call.when == "collect" and call.excinfo and isinstance(call.excinfo.value, UsageError):
            message = f"{USAGE_ERROR} in {report.nodeid}: {call.excinfo.value}"
            report.longrepr = printable(redact(message))

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if slot := self._slots.get(item.nodeid):
            item.stash[SLOT] = slot
            item.extra_keyword_matches.update(slot.case.tags)
        elif (mark := item.get_closest_marker("dataset")) and mark.args:
            raise pytest.UsageError(
                f"{item.nodeid} cannot be gated; use a plain test function, not unittest.TestCase"
            )

    def _suite(self, spec: SuiteSpec, collector: pytest.Collector, name: str, obj: Any) -> Suite:
        asked = set(inspect.signature(obj).parameters)
        base = collector.path.parent
        suite = build_suite(
            f"{collector.nodeid}::{name}", spec, base, self._settings, self.extensions
        )
        suite.by_hand = "evaluate" in asked
        if collector.path.suffix == ".py" and inspect.isfunction(test := inspect.unwrap(obj)):
            suite.line = test.__code__.co_firstlineno
        if suite.by_hand and (asked & {"run", "verdict"} or suite.mode != "scoring"):
            raise UsageError(
                "`evaluate` returns the verdict of a scoring test; drop it, or drop the `run` and "
                "`verdict` fixtures and the `pairwise` and `calibration` markers"
            )
        if not (spec.dataset or suite.by_hand):
            raise UsageError("nothing to grade; add a `dataset` marker, or call `evaluate(output)`")
        if not (suite.rules or suite.rubrics or suite.pair_judge or asked - {"self", "case"}):
            raise UsageError(
                "nothing checks the agent; add `hard_gate` or `rubric`, or assert on `run`"
            )
        return suite

    def _agent(
        self, spec: SuiteSpec, suite: Suite, collector: pytest.Collector
    ) -> str | Agent | None:
        if not suite.needs_agent or self._settings.tape:
            return None
        named = "agent" if spec.agent is None else spec.agent
        if isinstance(named, str) and ":" not in named:
            return named
        return build_agent(named, collector.path.parent)

    def _assign(
        self, items: list[pytest.Function], suite: Suite, agent: str | Agent | None
    ) -> None:
        """Each further parameter of a test, such as a model, makes a suite of its own."""
        variants: dict[str, Suite] = {}
        from_dataset = bool(suite.cases)
        for item in items:
            callspec = getattr(item, "callspec", None)
            own = suite
            if callspec and from_dataset:
                case = callspec.params[PARAMETER]
                if len(callspec.params) > 1:
                    label = callspec.id.removesuffix(
                        f"-{self.pytest_make_parametrize_id(case, PARAMETER)}"
                    )
                    own = variants.setdefault(label, replace(suite, name=f"{suite.name}[{label}]"))
            else:
                name = callspec.id if callspec else item.name
                case = Case(name, row=callspec.params if callspec else {}, content=digest(name))
                suite.cases.append(case)
            self.suites[own.name] = own
            self._slots[item.nodeid] = Slot(own, case, agent)


@contextmanager
def _using_fixtures(test: Any, names: list[Any]) -> Iterator[None]:
    """As if the test had `usefixtures`, so that a parametrized agent fixture multiplies it."""
    function = getattr(test, "__func__", test)
    before = getattr(function, "pytestmark", [])
    function.pytestmark = [*before, pytest.mark.usefixtures(*names).mark] if names else before
    try:
        yield
    finally:
        function.pytestmark = before
