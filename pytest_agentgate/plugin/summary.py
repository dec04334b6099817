"""The gate's part of pytest's terminal output."""

from collections.abc import Generator
from typing import Any

import pytest

from pytest_agentgate.common.text import counted
from pytest_agentgate.plugin.recorder import Recorder
from pytest_agentgate.plugin.runner import TOLERATED
from pytest_agentgate.report.terminal import decision_lines, summary
from pytest_agentgate.suite.suite import relative_path

_SHOWN_IN_FULL = 3
_SHOWN = 20
_COLOURS = {"pass": "green", "block": "red", "needs_review": "yellow"}


class Summary:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> Any:
        if getattr(report, "wasxfail", "").startswith(f"{TOLERATED}: "):
            return TOLERATED, "t", (TOLERATED.upper(), {"yellow": True})
        return None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        terminal, recorder = terminalreporter, self._recorder
        _write_tolerated(terminal)
        yield
        if recorder.problem:
            terminal.write_line(f"agentgate: {recorder.problem}", red=True)
        if record := recorder.record:
            terminal.section("agent gate")
            terminal.write(summary(record) + "\n")
            folder = relative_path(recorder.ledger.folder, terminal.config.invocation_params.dir)
            terminal.write_line(f"record: {folder}")
            terminal.write_line(
                decision_lines(record), bold=True, **{_COLOURS[record.decision]: True}
            )


def _write_tolerated(terminal: pytest.TerminalReporter) -> None:
    reports = terminal.stats.get(TOLERATED, [])
    if not reports:
        return
    terminal.section(TOLERATED)
    verbose = terminal.verbosity > 0
    for number, report in enumerate(reports if verbose else reports[:_SHOWN]):
        text = report.wasxfail.removeprefix(f"{TOLERATED}: ")
        in_full = verbose or number < _SHOWN_IN_FULL
        terminal.write_line(
            f"{report.nodeid} - " + (f"{text}\n" if in_full else text.partition("\n")[0])
        )
    if len(reports) > _SHOWN_IN_FULL and not verbose:
        terminal.write_line(f"(-v shows the evidence for all {counted(len(reports), 'case')})")
