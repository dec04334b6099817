"""Writes the reports that the settings ask for, and speaks to GitHub Actions."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import printable
from pytest_agentgate.engine.suite import relative_path
from pytest_agentgate.plugin.summary import write
from pytest_agentgate.report.formats import remove_reports, write_report


class Reports:
    """A report that cannot be written gets a message, and changes no decision."""

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config, self._settings = config, settings
        self._lines: list[str] = []

    def pytest_agentgate_run_finished(self, folder: Path) -> None:
        with self._told():
            remove_reports(folder)
            on_github = os.environ.get("GITHUB_ACTIONS") == "true"
            if on_github or self._settings.report:
                self._report(folder, on_github=on_github)

    def _report(self, folder: Path, *, on_github: bool) -> None:
        from pytest_agentgate.report.github import annotations, append_job_summary
        from pytest_agentgate.report.stored import StoredRun

        run = StoredRun.open(folder)
        for name in dict.fromkeys(self._settings.report):
            with self._told():
                path = relative_path(write_report(run, name), self._config.invocation_params.dir)
                self._lines.append(printable(f"report: {path}"))
        if on_github:
            self._lines += annotations(run, self._settings.root)
            append_job_summary(run)

    @contextmanager
    def _told(self) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            self._lines.append(printable(redact(f"agentgate: no report: {error}")))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        """After the terminal's last line: a workflow command must start a line of its own."""
        yield
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            for line in self._lines:
                write(terminal, line)
