"""Makes the reports once the run is decided."""

from collections.abc import Generator
from pathlib import Path

import pytest

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.report.publishing import publish


class Reports:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config, self._settings = config, settings
        self._lines: list[str] = []

    def pytest_agentgate_run_finished(self, folder: Path) -> None:
        self._lines = publish(folder, self._settings, self._config.invocation_params.dir)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        """After the terminal's last line: a workflow command must start a line of its own."""
        yield
        if terminal := self._config.pluginmanager.get_plugin("terminalreporter"):
            for line in self._lines:
                terminal.write_line(line)
