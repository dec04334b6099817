"""Reports checks as tests, so that the terminal, JUnit and the exit status agree."""

from collections.abc import Sequence
from typing import Literal

import pytest

from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import printable
from pytest_agentgate.model.record import Check

_PHASES: tuple[Literal["setup", "call", "teardown"], ...] = ("setup", "call", "teardown")


def report_checks(session: pytest.Session, checks: Sequence[Check]) -> None:
    """No item stands behind these reports, so no filter can deselect a check."""
    hook = session.config.hook
    session.testscollected += len(checks)
    for check in checks:
        nodeid = f"{check.suite or 'agentgate'}::{check.name}"
        file, _, name = nodeid.partition("::")
        location = (file, None, name)
        figures = {"decision": check.decision, "value": check.value, "threshold": check.threshold}
        message = printable(redact(f"{check.decision}: {check.message}"))
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        for when in _PHASES:
            failed = when == "call" and check.decision != "pass"
            report = pytest.TestReport(
                nodeid,
                location,
                keywords={check.name: 1},
                outcome="failed" if failed else "passed",
                longrepr=message if failed else None,
                when=when,
                user_properties=[
                    (key, value) for key, value in figures.items() if value is not None
                ],
            )
            hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
