"""Turns each gated test into one item per case."""

import inspect
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pytest

from pytest_agentgate.agents.base import Agent
from pytest_agentgate.agents.spec import build_agent
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.heap import collector_paused
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.secrets import redact, reveals_secret
from pytest_agentgate.common.text import printable
from pytest_agentgate.engine.session import Session
from pytest_agentgate.model.case import Case
from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.body import Body
from pytest_agentgate.plugin.markers import gate_marks, is_test, misspelt_marker
from pytest_agentgate.plugin.suite_spec import suite_spec
from pytest_agentgate.suite.spec import SuiteSpec
from pytest_agentgate.suite.suite import Suite

PARAMETER = "agentgate_case"
# A suite file's test function holds its `SuiteSpec` under this name, in place of markers.
SPEC = "agentgate_spec"
# Set on the report of a collection that failed for bad input.
MISUSED = "agentgate_misused"


@dataclass(frozen=True, slots=True)
class GatedCase:
    """What one item evaluates."""

    suite: Suite
    case: Case
    # The name of the agent's fixture, or the agent itself.
    agent: str | Agent | None
    body: Body

    @property
    def key(self) -> tuple[str, str]:
        return self.suite.name, self.case.id


GATED = pytest.StashKey[GatedCase]()
# Set on the items of a suite file that says `skip_without_judge`, where there is none.
SKIPPED_BY_ITS_FILE = pytest.StashKey[bool]()


class Misuse(pytest.Collector.CollectError):
    """Bad input that was found while collecting, which pytest shows with no traceback."""

    def __init__(self, place: str, error: BaseException) -> None:
        super().__init__(printable(redact(f"agentgate usage error in {place}: {error}")))


class Collection:
    def __init__(self, session: Session) -> None:
        self.suites: dict[str, Suite] = {}
        self._session = session
        self._by_item: dict[str, GatedCase] = {}
        self._generating: Suite | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Module | pytest.Class, name: str, obj: Any
    ) -> Generator[None, Any, Any]:
        if not is_test(collector, name, obj):
            return (yield)
        if problem := misspelt_marker(collector, obj):
            raise Misuse(f"{collector.nodeid}::{name}", UsageError(problem))
        spec = getattr(obj, SPEC, None)
        if not (spec or (marks := gate_marks(collector, obj))):
            return (yield)
        try:
            spec = spec or suite_spec(marks)
            body = Body.of(obj, name)
            suite = self._suite(spec, collector, name, obj, body)
            agent = self._agent(spec, suite, collector)
            if suite.needs_agent:
                body.check_covers_agent()
        except UsageError as error:
            raise Misuse(f"{collector.nodeid}::{name}", error) from None
        needed = [agent] if isinstance(agent, str) else []
        if suite.needs_judge:
            needed.append("judge")
        self._generating = suite
        try:
            with collector_paused(), _using_fixtures(obj, needed):
                made = yield
        finally:
            self._generating = None
        if items := made if isinstance(made, list) else [made]:
            compat.share_place(items)
        self._assign(items, GatedCase(suite, Case(name), agent, body))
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
        # Results pair up by their suite's name, so it is not masked later on.
        if self._generating and isinstance(val, str) and reveals_secret(val):
            return argname
        if argname != PARAMETER or not isinstance(val, Case):
            return None
        name = val.id if val.id.isprintable() else " ".join(printable(val.id).split())
        # pytest puts the id in an environment variable, which holds only the locale's characters.
        encoding = sys.getfilesystemencoding()
        return name.encode(encoding, "backslashreplace").decode(encoding)

    def pytest_exception_interact(self, call: pytest.CallInfo[Any], report: Any) -> None:
        error = call.excinfo.value if call.when == "collect" and call.excinfo else None
        # A rule with a bad argument is refused while its test module is being imported.
        if isinstance(error, UsageError):
            report.longrepr = str(Misuse(report.nodeid, error))
        if isinstance(error, UsageError | Misuse):
            setattr(report, MISUSED, True)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        """The chosen cases take the places that they had among the ordinary tests."""
        gated = [item for item in items if GATED in item.stash]
        entries = [(item.stash[GATED].suite, item.stash[GATED].case) for item in gated]
        chosen = [gated[place] for place in self._session.selection.choose(entries)]
        if dropped := set(gated).difference(chosen):
            config.hook.pytest_deselected(items=[item for item in gated if item in dropped])
        in_order = iter(chosen)
        left = [item for item in items if item not in dropped]
        items[:] = [next(in_order) if GATED in item.stash else item for item in left]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if gated := self._by_item.get(item.nodeid):
            item.stash[GATED] = gated
            if SKIPPED_BY_ITS_FILE in item.stash:
                gated.suite.plan.skipped_by_its_file = True
            item.extra_keyword_matches.update(gated.case.tags)
        elif _is_unittest(item) and item.parent and gate_marks(item.parent, item.obj):  # type: ignore[attr-defined]
            raise pytest.UsageError(
                f"{item.nodeid} cannot be gated; use a plain test function, not unittest.TestCase"
            )

    def _suite(
        self, spec: SuiteSpec, collector: pytest.Collector, name: str, obj: Any, body: Body
    ) -> Suite:
        asked = set(inspect.signature(obj).parameters)
        base = collector.path.parent
        suite = self._session.suite(f"{collector.nodeid}::{name}", spec, base)
        suite.by_hand = "evaluate" in asked
        if collector.path.suffix == ".py" and inspect.isfunction(test := inspect.unwrap(obj)):
            suite.line = test.__code__.co_firstlineno
        if suite.by_hand and (asked & {"run", "verdict"} or not suite.mode.scores_agent):
            raise UsageError(
                "`evaluate` returns the verdict of a scoring test; drop it, or drop the `run` and "
                "`verdict` fixtures and the `pairwise` and `calibration` markers"
            )
        if not (spec.dataset or suite.by_hand):
            raise UsageError("nothing to grade; add a `dataset` marker, or call `evaluate(output)`")
        if (spec.tool_faults or spec.injection) and not spec.dataset:
            raise UsageError("`tool_faults` and `injection` derive cases from a `dataset`; add one")
        if not (suite.checks_anything or (asked - {"self", "case"} and not body.is_empty)):
            raise UsageError(suite.nothing_checks)
        return suite

    def _agent(
        self, spec: SuiteSpec, suite: Suite, collector: pytest.Collector
    ) -> str | Agent | None:
        if not suite.needs_agent or self._session.settings.played_back:
            return None
        named = "agent" if spec.agent is None else spec.agent
        if isinstance(named, str) and ":" not in named:
            return named
        return build_agent(named, collector.path.parent)

    def _assign(self, items: list[pytest.Function], shared: GatedCase) -> None:
        """Each further parameter of a test, such as a model, makes a suite of its own."""
        suite, variants = shared.suite, dict[str, Suite]()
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
                case.mocks, case.strict_mocks = suite.mocks, suite.strict_mocks
                suite.cases.append(case)
            self.suites[own.name] = own
            self._by_item[item.nodeid] = replace(shared, suite=own, case=case)


def _is_unittest(item: pytest.Item) -> bool:
    unittest, owner = sys.modules.get("unittest"), getattr(item, "cls", None)
    return bool(unittest and owner and issubclass(owner, unittest.TestCase))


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
