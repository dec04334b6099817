"""Gives each item the log records of its own work."""

import logging
from typing import Any

import pytest

from pytest_agentgate.engine.engine import Job
from pytest_agentgate.judge.spending import current_tab


class OwnLogs(logging.Handler):
    """Holds back what background work logs, until its own item is the current one."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__()
        self._config = config
        self._captures: list[logging.Handler] = []

    def install(self) -> None:
        if plugin := self._config.pluginmanager.get_plugin("logging-plugin"):
            self._captures = [plugin.report_handler, plugin.caplog_handler]
            for capture in self._captures:
                capture.addFilter(lambda record: _held_logs() is None)
            logging.getLogger().addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if (logs := _held_logs()) is not None:
            logs.append(record)

    def replay(self, job: Job) -> None:
        for record in job.tab.logs or ():
            for capture in self._captures:
                if record.levelno >= capture.level:
                    capture.handle(record)

    def close(self) -> None:
        logging.getLogger().removeHandler(self)
        super().close()


def _held_logs() -> list[Any] | None:
    tab = current_tab.get()
    return tab.logs if tab else None
