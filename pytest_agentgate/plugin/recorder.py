"""Collects the results of all items, decides, and reports each check as a test result."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

import pytest

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import counted, listed, printable
from pytest_agentgate.engine.run_log import Ledger
from pytest_agentgate.model.record import CaseRecord, Check, Circumstances, RunRecord, SuiteRecord
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.plugin.briefing import KEY, Briefing, Collected, Result
from pytest_agentgate.plugin.check_results import report_checks
from pytest_agentgate.plugin.collection import USAGE_ERROR
from pytest_agentgate.plugin.runner import STOPPED
from pytest_agentgate.suite.scope import Scope
from pytest_agentgate.suite.sources import declares_suites


class Recorder:
    """Lives in the one process, or in xdist's controller."""

    def __init__(self, config: pytest.Config, ledger: Ledger) -> None:
        self.ledger = ledger
        self.record: RunRecord | None = None
        # Why there is no record.
        self.problem: str | None = None
        # Ends the runner in this process, or says what became of the workers'.
        self.close_runner: Callable[[], Circumstances] | None = None
        self._config = config
        self._session: pytest.Session | None = None
        self._cases: dict[str, tuple[str, str]] | None = None
        self._failed: dict[str, None] = {}
        self._uncollected: dict[str, None] = {}
        self._misused = False
        self._finished = False

    def briefing(self, scope: Scope | None) -> Briefing:
        ledger = self.ledger
        held = ledger.baseline.held() if ledger.baseline else {}
        return Briefing(
            held=held, scope=scope, earlier=ledger.earlier, kept=list(ledger.kept.values())
        )

    def begin(self, collected: Collected) -> None:
        if self._cases is not None:
            return
        self._cases = {nodeid: (suite, case_id) for nodeid, suite, case_id in collected.items}
        try:
            if self.ledger.plan.shard and self._config.hook.pytest_agentgate_checks.get_hookimpls():
                raise UsageError(
                    "`agentgate merge` cannot call pytest_agentgate_checks; use -n N, not shards"
                )
            self.ledger.begin(collected.suites, collected.selected)
        except UsageError as error:
            self._finished = True
            self.ledger.close()
            raise pytest.UsageError(str(error)) from None

    def take(self, result: Result, line: str | None = None) -> None:
        """`line` is the case as JSON, where it arrived as that."""
        circumstances = self.ledger.circumstances
        if result.case:
            try:
                self.ledger.add(result.case, line, result.tape)
            except UsageError as error:
                result.stop = str(error)
            self._config.hook.pytest_agentgate_case_finished(case=result.case)
        elif not result.stop:
            circumstances.absorb(Circumstances(skipped={result.suite: 1}))
        circumstances.stopped = circumstances.stopped or result.stop
        if circumstances.stopped and self._session:
            if distributor := self._config.pluginmanager.get_plugin("dsession"):
                distributor.shouldstop = STOPPED
            else:
                self._session.shouldfail = STOPPED

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._uncollected[report.nodeid] = None
            self._misused |= USAGE_ERROR in report.longreprtext
        elif report.skipped and declares_suites(self._config.rootpath / report.fspath):
            self.ledger.circumstances.partial_reasons.append(f"{report.nodeid} was skipped")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._finished:
            return
        if result := vars(report).pop(KEY, None):
            self.take(result)
        if report.failed:
            self._failed[report.nodeid] = None
            # A worker that died sends no result, and xdist reports its item in no phase.
            key = (self._cases or {}).get(report.nodeid)
            if key and report.when not in ("setup", "call", "teardown"):
                fault = Verdict.broken(Fault("worker", "its process died"))
                crashed = CaseRecord(key[1], key[0], "error", fault.summary, trials=[fault])
                self.take(Result(key[0], replace(crashed, nodeid=report.nodeid)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        circumstances = self.ledger.circumstances
        try:
            result = yield
        except (KeyboardInterrupt, session.Failed, pytest.exit.Exception) as stop:
            ours = circumstances.stopped is not None and STOPPED in str(stop)
            circumstances.stopped = circumstances.stopped or str(stop) or "interrupted"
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
        if self.close_runner:
            self.ledger.circumstances.absorb(self.close_runner())
            self.close_runner = None
        if self._finished:
            return
        self._finished = True
        self._note_other_results()
        try:
            self.record = self.ledger.finish(self._plugin_checks, [self._admit])
        except UsageError as error:
            self.problem = printable(redact(str(error)))
        if as_tests:
            report_checks(session, self._shown_checks(session))
        if self.record:
            self._config.hook.pytest_agentgate_run_finished(
                record=self.record, folder=self.ledger.folder
            )

    def _shown_checks(self, session: pytest.Session) -> list[Check]:
        """Whatever keeps the run from passing must show as at least one failed test."""
        if self.record is None:
            return [Check("decision", "needs_review", self.problem or "")]
        checks, decision = self.record.checks, self.record.decision
        if decision == "pass" or session.testsfailed or any(c.decision != "pass" for c in checks):
            return checks
        return [*checks, Check("decision", decision, "; ".join(self.record.reasons))]

    def _note_other_results(self) -> None:
        circumstances, ledger = self.ledger.circumstances, self.ledger

        def explained(nodeid: str) -> bool:
            suite, case_id = (self._cases or {}).get(nodeid, ("", ""))
            case = ledger.suites[suite].outcomes.get(case_id) if suite else None
            return case is not None and case.decision != "pass" and not case.excuse

        if others := [nodeid for nodeid in self._failed if not explained(nodeid)]:
            reason = f"{counted(len(others), 'other test')} failed: {listed(others, 3)}"
            circumstances.findings.append(("block", reason))
        if broken := list(self._uncollected):
            circumstances.findings.append(
                ("needs_review", f"could not be collected: {listed(broken)}")
            )
            circumstances.partial_reasons.append("not every test could be collected")
        if self._config.getoption("lf", False):
            circumstances.partial_reasons.append("it was run with --last-failed")

    def _admit(self, record: RunRecord) -> None:
        ledger = self.ledger
        if ledger.settings.stage == "release" and not record.shard:
            from pytest_agentgate.release.admission import admit_within_run

            admit_within_run(record, list(ledger.suites.values()), ledger.folder, ledger.settings)

    def _plugin_checks(self, suite: SuiteRecord) -> Iterator[Check]:
        for checks in self._config.hook.pytest_agentgate_checks(suite=suite):
            yield from (replace(check, suite=suite.name) for check in checks)
