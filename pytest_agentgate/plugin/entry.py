"""The entry point. Every pytest run loads it, so it imports next to nothing."""

from pathlib import Path
from typing import Any

import pytest

from pytest_agentgate import hookspecs
from pytest_agentgate.common.options import GROUPS, OPTIONS, argparse_arguments, flag
from pytest_agentgate.plugin import compat, markers


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("agentgate", "agent quality gate")
    group.addoption("--agent-gate", action="store_true", help="run the gated tests and decide")
    group.addoption(
        "--gate-dry-run", action="store_true", help="estimate calls and tokens; call nothing"
    )
    previous = "agentgate"
    for task, settings in GROUPS.items():
        group = parser.getgroup(f"agentgate {task}", f"agent gate: {task}", after=previous)
        previous = group.name
        for setting in settings:
            arguments: dict[str, Any] = argparse_arguments(setting)
            group.addoption(f"--gate-{flag(setting)}", dest=f"gate_{setting}", **arguments)


def pytest_configure(config: pytest.Config) -> None:
    markers.declare(config)
    if config.getoption("agent_gate") or config.getoption("gate_dry_run"):
        from pytest_agentgate.common.heap import collector_paused

        compat.skip_assert_rewriting(config, "pytest_agentgate")
        with collector_paused():
            from pytest_agentgate.plugin.activation import activate

            activate(config)
    else:
        for setting in OPTIONS:
            if config.getoption(f"gate_{setting}") is not None:
                raise pytest.UsageError(
                    f"--gate-{flag(setting)} does nothing without --agent-gate; add that, or set "
                    f"`{setting}` under [tool.agentgate] in pyproject.toml"
                )
        config.pluginmanager.register(markers.SkipGated(), "agentgate-skip")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    asked_for = parent.config.getoption("agent_gate") and parent.session.isinitpath(file_path)
    if not (asked_for or file_path.name.startswith("gate_")):
        return None
    from pytest_agentgate.plugin.suite_files import SuiteModule

    return SuiteModule.from_parent(parent, path=file_path)
