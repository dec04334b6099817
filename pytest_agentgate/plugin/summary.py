"""The gate's part of pytest's terminal output."""

from collections.abc import Generator
from typing import Any

import pytest

from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.decider import Decider
from pytest_agentgate.plugin.presenting import TOLERATED
from pytest_agentgate.report.earlier import remember_answers
from pytest_agentgate.report.examples import Key, examples
from pytest_agentgate.report.publishing import publish
from pytest_agentgate.report.summary import decision_lines, summary

_COLOURS = {"pass": "green", "block": "red", "needs_review": "yellow"}


class Summary:
    def __init__(self, config: pytest.Config, decider: Decider) -> None:
        self._config, self._decider = config, decider
        # By node id.
        self._tolerated: dict[str, pytest.TestReport] = {}
        self._junit_entries: dict[str, Any] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Any:
        if hasattr(report, TOLERATED):
            return "tolerated", "t", ("TOLERATED", {"yellow": True})
        return None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, TOLERATED):
            self._tolerated[report.nodeid] = report
            self._junit_entries[report.nodeid] = compat.junit_entry(self._config, report)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        decider, terminal = self._decider, self._config.pluginmanager.get_plugin("terminalreporter")
        if decider.record:
            self._fail_those_behind_checks(decider.record, terminal.stats if terminal else {})
        yield
        if decider.record is None:
            return
        log = decider.log
        remember_answers(decider.record, log.folder, log.settings)
        # After the terminal's last line: a workflow command must start a line of its own.
        for line in publish(log.folder, log.settings, self._config.invocation_params.dir):
            if terminal:
                terminal.write_line(line)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        terminal, decider = terminalreporter, self._decider
        failures = terminal.stats.get("failed", [])
        if decider.record and failures:
            terminal.stats["failed"] = self._one_for_each_cause(decider.record, failures)
        if terminal.verbosity > 0 and (tolerated := terminal.stats.get("tolerated")):
            terminal.section("tolerated")
            for report in tolerated:
                terminal.write_line(f"{report.nodeid} - {getattr(report, TOLERATED)}\n")
        try:
            yield
        finally:
            # The last line counts them all.
            if failures:
                terminal.stats["failed"] = failures
        if decider.problem:
            terminal.write_line(f"agentgate: {decider.problem}", red=True)
        if record := decider.record:
            folder = relative_path(decider.log.folder, terminal.config.invocation_params.dir)
            terminal.section("agent gate")
            terminal.write(summary(record, folder, verbose=terminal.verbosity > 0) + "\n")
            colour = {_COLOURS[record.decision]: True}
            terminal.write_line(decision_lines(record, folder), bold=True, **colour)

    def _fail_those_behind_checks(self, record: RunRecord, stats: dict[str, list[Any]]) -> None:
        """A case is tolerated only as long as the checks hold, which is known only now."""
        behind = record.cases_behind_checks()
        for nodeid, report in self._tolerated.items():
            if self._decider.case_of(nodeid) in behind:
                report.outcome, report.longrepr = "failed", getattr(report, TOLERATED)
                delattr(report, TOLERATED)
                del report.wasxfail
                if entry := self._junit_entries[nodeid]:
                    compat.fail_junit_entry(self._config, entry, compat.failure_text(report))
        reports = stats.pop("tolerated", [])
        if failed := [report for report in reports if report.failed]:
            stats["failed"] = [*failed, *stats.get("failed", [])]
        if left := [report for report in reports if not report.failed]:
            stats["tolerated"] = left

    def _one_for_each_cause(
        self, record: RunRecord, failures: list[pytest.TestReport]
    ) -> list[pytest.TestReport]:
        log, verbosity = self._decider.log, self._config.get_verbosity()
        by_case: dict[Key, pytest.TestReport] = {
            key: report for report in failures if (key := self._decider.case_of(report.nodeid))
        }
        hidden: set[str] = set()
        ranks: dict[str, int] = {}
        for example in examples(record, log.folder, log.settings, by_case, verbosity):
            report = by_case[example.case.suite, example.case.id]
            ranks[report.nodeid] = len(ranks)
            if example.afterword:
                report.longrepr = f"{compat.failure_text(report)}\n{example.afterword}"
            hidden.update(by_case[key].nodeid for key in example.others)
        for report in by_case.values():
            if isinstance(report.longrepr, str):
                compat.summarise_by_first_line(report)
        failures = sorted(failures, key=lambda report: ranks.get(report.nodeid, len(ranks)))
        # Whoever asks for a list of the failures with -r gets all of it.
        if self._config.getoption("reportchars") != "fE":
            return failures
        return [report for report in failures if report.nodeid not in hidden]
