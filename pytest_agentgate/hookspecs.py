"""Hooks for `conftest.py` files and plugins. pytest and the command line both call them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from pytest_agentgate.model.record import CaseRecord, Check, RunRecord, SuiteRecord
    from pytest_agentgate.model.run import Run
    from pytest_agentgate.rules.parsing import RuleMakers

# Under pytest's name, so that pytest knows these hooks and `@pytest.hookimpl` applies to them.
hookspec = pluggy.HookspecMarker("pytest")


@hookspec(firstresult=True)
def pytest_agentgate_read_rows(path: Path) -> Iterable[dict[str, Any]] | None:
    """Return the rows of a dataset file in a format of your own."""


@hookspec(firstresult=True)
def pytest_agentgate_to_run(value: Any) -> Run | None:
    """Return the `Run` for something that an agent returned. Called off the main thread."""


@hookspec
def pytest_agentgate_rules() -> RuleMakers | None:
    """Return rules, or functions that make one, by the name that YAML files may use."""


@hookspec
def pytest_agentgate_case_finished(case: CaseRecord) -> None:
    """Called in the deciding process as each case ends."""


@hookspec
def pytest_agentgate_checks(suite: SuiteRecord) -> Iterable[Check] | None:
    """Return further checks on a suite. Each becomes a test result and counts in the decision."""


@hookspec
def pytest_agentgate_run_finished(record: RunRecord, folder: Path) -> None:
    """Called once the decision is made and stored in `folder`."""
