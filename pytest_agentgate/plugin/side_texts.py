"""Masks secrets in what pytest reports beside a failure: skips, properties, warnings, logs."""

import logging
import warnings
from collections.abc import Generator

import pytest

from pytest_agentgate.common.secrets import redact
from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.collection import GATED


class _MaskingFormatter(logging.Formatter):
    def __init__(self, inner: logging.Formatter) -> None:
        super().__init__()
        self._inner = inner

    def format(self, record: logging.LogRecord) -> str:
        return redact(self._inner.format(record))


def pytest_sessionstart(session: pytest.Session) -> None:
    for handler in compat.log_outputs(session.config):
        if handler.formatter:
            handler.setFormatter(_MaskingFormatter(handler.formatter))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if GATED in item.stash:
        report.user_properties = [(name, _masked(value)) for name, value in report.user_properties]
        if isinstance(report.longrepr, tuple):
            path, line, reason = report.longrepr
            report.longrepr = path, line, redact(reason)
        if hasattr(report, "wasxfail"):
            report.wasxfail = redact(report.wasxfail)
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_warning_recorded(warning_message: warnings.WarningMessage) -> None:
    """An overlapping agent's warning lands on whichever item is current, so all are masked."""
    if (masked := redact(text := str(warning_message.message))) != text:
        warning_message.message = masked


def _masked(value: object) -> object:
    """A value that holds no secret keeps its type."""
    masked = redact(text := str(value))
    return value if masked == text else masked
