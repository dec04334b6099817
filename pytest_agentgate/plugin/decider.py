"""Collects the results of all items, decides, and reports each check as a test result."""

import os
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_agentgate.common.command_line import join_command
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.options import GRADING, flag
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.common.text import counted, listed, printable
from pytest_agentgate.engine.messages import CaseResult
from pytest_agentgate.engine.session import Session
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.model.record import CaseRecord, Check, RunEvents, RunRecord
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.collected import Collected
from pytest_agentgate.plugin.collection import MISUSED
from pytest_agentgate.plugin.progress import Progress
from pytest_agentgate.plugin.runner import STOPPED
from pytest_agentgate.plugin.standing_selection import standing_selection
from pytest_agentgate.suite.sources import declares_suites


class Decider:
    """Lives in the one process, or in xdist's controller."""

    def __init__(self, config: pytest.Config, session: Session) -> None:
        self.session, self.log = session, session.log
        self.record: RunRecord | None = None
        # Why there is no record.
        self.problem: str | None = None
        # Takes the last results from the processes that run items, and says what befell them.
        self.runners_events: Callable[[], RunEvents] = RunEvents
        self._config = config
        self._pytest_session: pytest.Session | None = None
        self._cases: dict[str, tuple[str, str]] | None = None
        self._failed: dict[str, None] = {}
        self._uncollected: dict[str, None] = {}
        self._misused = False
        self._finished = False

    def begin(self, collected: Collected) -> None:
        if self._cases is not None:
            return
        self._cases = {nodeid: (suite, case_id) for nodeid, suite, case_id in collected.items}
        self._progress = Progress(self._config, len(collected.items))
        filters = standing_selection(self._config, self.log.settings)
        for suite in collected.suites:
            suite.standing_selection = filters
        try:
            self.log.begin(collected.suites, collected.selected)
        except UsageError as error:
            self._finished = True
            self.log.close()
            raise pytest.UsageError(str(error)) from None

    def take(self, result: CaseResult, line: str | None = None) -> None:
        """`line` is the case as JSON, where it arrived as that."""
        if self._finished:
            return
        self.session.take(result, line)
        self._progress.note(result)
        if self.log.events.stopped and self._pytest_session:
            compat.stop_session(self._pytest_session, STOPPED)

    def case_of(self, nodeid: str) -> tuple[str, str] | None:
        """The suite and the id of a gated item's case."""
        return (self._cases or {}).get(nodeid)

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._pytest_session = session
        if not self._config.getoption("lf", False):
            self.log.events.searched = _searched(self._config)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._uncollected[report.nodeid] = None
            self._misused |= hasattr(report, MISUSED)
        elif report.skipped and declares_suites(self._config.rootpath / report.fspath):
            self.log.events.skipped_files.append(report.nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._finished:
            return
        if report.failed:
            self._failed[report.nodeid] = None
            # A worker that died sends no result, and xdist reports its item in no phase.
            key = self.case_of(report.nodeid)
            if key and report.when not in ("setup", "call", "teardown"):
                fault = Verdict.broken(Fault("worker", "its process died"))
                crashed = CaseRecord(key[1], key[0], "error", fault.summary, trials=[fault])
                self.take(CaseResult(key[0], replace(crashed, nodeid=report.nodeid)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        events = self.log.events
        try:
            result = yield
        except (KeyboardInterrupt, session.Failed, pytest.exit.Exception) as stop:
            ours = events.stopped is not None and compat.is_requested_stop(session, stop)
            events.stopped = events.stopped or str(stop) or "interrupted"
            self._finish(session, as_tests=ours or isinstance(stop, session.Failed))
            if ours:
                return True
            raise
        self._finish(session, as_tests=True)
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._finish(session, as_tests=False)
        if self._misused:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        passed = self.record is not None and self.record.decision == "pass"
        if not passed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _finish(self, session: pytest.Session, *, as_tests: bool) -> None:
        if self._finished:
            return
        self.log.events.absorb(self.runners_events())
        self._finished = True
        self._note_other_results()
        try:
            self.record = self.session.finish([self._keep_options_in_commands])
        except UsageError as error:
            self.problem = printable(redact(str(error)))
        if self.record:
            compat.remember_as_failed(self._config, self._behind_failed_checks(self.record))
        if as_tests:
            for check in self._shown_checks(session):
                _report_check(session, check)

    def _keep_options_in_commands(self, record: RunRecord) -> None:
        typed = {name: self._config.getoption(f"gate_{name}") for name in GRADING}
        if options := [f"--gate-{flag(name)}={value}" for name, value in typed.items() if value]:
            for group in record.diagnosis:
                group.command += f" {join_command(options)}"

    def _behind_failed_checks(self, record: RunRecord) -> Iterator[str]:
        """The tolerated cases that `--last-failed` must run, since a check failed on them."""
        # A rerun of failures does not show that the whole suite's checks now hold.
        is_rerun = self._config.getoption("lf", False)
        for name, suite in self.log.suites.items():
            behind = set(record.behind_checks.get(name, ()))
            for case in suite.outcomes.values():
                if case.nodeid and (case.id in behind or (is_rerun and case.excuse == "tolerated")):
                    yield case.nodeid

    def _shown_checks(self, session: pytest.Session) -> list[Check]:
        """Whatever keeps the run from passing must show as at least one failed test."""
        if self.record is None:
            return [Check("decision", "needs_review", self.problem or "")]
        checks, decision = self.record.checks, self.record.decision
        if decision == "pass" or session.testsfailed or any(c.decision != "pass" for c in checks):
            return checks
        return [*checks, Check("decision", decision, "; ".join(self.record.reasons))]

    def _note_other_results(self) -> None:
        events, log = self.log.events, self.log

        def explained(nodeid: str) -> bool:
            suite, case_id = self.case_of(nodeid) or ("", "")
            case = log.suites[suite].outcomes.get(case_id) if suite else None
            return case is not None and case.decision != "pass" and not case.excuse

        if others := [nodeid for nodeid in self._failed if not explained(nodeid)]:
            reason = f"{counted(len(others), 'other test')} failed: {listed(others, 3)}"
            events.findings.append(Finding("other_test", "block", reason))
        if broken := list(self._uncollected):
            events.findings.append(
                Finding("not_run", "needs_review", f"could not be collected: {listed(broken)}")
            )
            events.partial_reasons.append("not every test could be collected")
        if self._config.getoption("lf", False):
            events.partial_reasons.append("it was run with --last-failed")


def _report_check(session: pytest.Session, check: Check) -> None:
    """As a test result, so that the terminal, JUnit and the exit status agree."""
    figures = {"decision": check.decision, "value": check.value, "threshold": check.threshold}
    message = printable(redact(f"{check.decision}: {check.message}"))
    compat.report_without_item(
        session,
        f"{check.suite or 'agentgate'}::{check.name}",
        failure=None if check.decision == "pass" else message,
        properties=[(key, value) for key, value in figures.items() if value is not None],
    )


def _searched(config: pytest.Config) -> list[str]:
    """The paths and node ids that pytest was told to collect, from the root."""
    # Paths that the project's files name are no selection of the user's.
    untyped = set(config.args) <= set(config.getini("addopts"))
    if untyped or config.args_source == pytest.Config.ArgsSource.TESTPATHS:
        return ["."]
    found = []
    for argument in config.args:
        path, mark, name = argument.partition("::")
        whole = Path(os.path.abspath(config.invocation_params.dir / path))
        found.append(relative_path(whole, config.rootpath) + mark + name)
    return found
