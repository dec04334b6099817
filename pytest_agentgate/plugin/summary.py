"""The gate's part of pytest's terminal output."""

from collections.abc import Generator
from typing import Any

import pytest

from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.common.text import counted
from pytest_agentgate.plugin.decider import Decider
from pytest_agentgate.plugin.presenting import TOLERATED
from pytest_agentgate.report.publishing import publish
from pytest_agentgate.report.terminal import decision_lines, summary

_SHOWN_IN_FULL = 3
_SHOWN = 20
_COLOURS = {"pass": "green", "block": "red", "needs_review": "yellow"}


class Summary:
    def __init__(self, config: pytest.Config, decider: Decider) -> None:
        self._config, self._decider = config, decider

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Any:
        if hasattr(report, TOLERATED):
            return "tolerated", "t", ("TOLERATED", {"yellow": True})
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        terminal, decider = terminalreporter, self._decider
        _write_tolerated(terminal)
        yield
        if decider.problem:
            terminal.write_line(f"agentgate: {decider.problem}", red=True)
        if record := decider.record:
            terminal.section("agent gate")
            terminal.write(summary(record) + "\n")
            folder = relative_path(decider.log.folder, terminal.config.invocation_params.dir)
            terminal.write_line(f"record: {folder}")
            terminal.write_line(
                decision_lines(record), bold=True, **{_COLOURS[record.decision]: True}
            )

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        """After the terminal's last line: a workflow command must start a line of its own."""
        yield
        if self._decider.record is None:
            return
        log, terminal = self._decider.log, self._config.pluginmanager.get_plugin("terminalreporter")
        for line in publish(log.folder, log.settings, self._config.invocation_params.dir):
            if terminal:
                terminal.write_line(line)


def _write_tolerated(terminal: pytest.TerminalReporter) -> None:
    reports = terminal.stats.get("tolerated", [])
    if not reports:
        return
    terminal.section("tolerated")
    verbose = terminal.verbosity > 0
    for number, report in enumerate(reports if verbose else reports[:_SHOWN]):
        text = getattr(report, TOLERATED)
        in_full = verbose or number < _SHOWN_IN_FULL
        terminal.write_line(
            f"{report.nodeid} - " + (f"{text}\n" if in_full else text.partition("\n")[0])
        )
    if len(reports) > _SHOWN_IN_FULL and not verbose:
        terminal.write_line(f"(-v shows the evidence for all {counted(len(reports), 'case')})")
