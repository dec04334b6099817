"""Gives each item the log records of its own work."""

import logging
from typing import Any

import pytest

from pytest_agentgate.engine.job import Job
from pytest_agentgate.plugin import compat
from pytest_agentgate.trial.current import current_trial


class OwnLogs(logging.Handler):
    """Holds back what background work logs, until its own item is the current one."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__()
        self._config = config
        self._captures: list[logging.Handler] = []

    def install(self) -> None:
        self._captures = compat.log_captures(self._config)
        if self._captures:
            for capture in self._captures:
                capture.addFilter(lambda record: _held_logs() is None)
            logging.getLogger().addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if (logs := _held_logs()) is not None:
            logs.append(record)

    def replay(self, job: Job) -> None:
        for record in (record for trial in job.trials for record in trial.logs or ()):
            for capture in self._captures:
                if record.levelno >= capture.level:
                    capture.handle(record)

    def close(self) -> None:
        logging.getLogger().removeHandler(self)
        super().close()


def _held_logs() -> list[Any] | None:
    trial = current_trial()
    return trial.logs if trial else None
