"""The entry point. Every pytest run loads it, so it imports next to nothing."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from pytest_agentgate.common.options import OPTIONS, argparse_arguments, flag
from pytest_agentgate.plugin import hookspecs, markers


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(hookspecs)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("agentgate", "agent quality gate")
    group.addoption("--agent-gate", action="store_true", help="run the gated tests and decide")
    group.addoption(
        "--gate-dry-run", action="store_true", help="estimate calls and tokens; call nothing"
    )
    for setting in OPTIONS:
        arguments: dict[str, Any] = argparse_arguments(setting)
        group.addoption(f"--gate-{flag(setting)}", dest=f"gate_{setting}", **arguments)


def pytest_configure(config: pytest.Config) -> None:
    markers.declare(config)
    if config.getoption("agent_gate") or config.getoption("gate_dry_run"):
        from pytest_agentgate.common.heap import building, release

        config.add_cleanup(release)
        with building(), _plain_imports(config):
            from pytest_agentgate.plugin.activation import activate

            activate(config)
    else:
        config.pluginmanager.register(markers.SkipGated(), "agentgate-skip")


@contextmanager
def _plain_imports(config: pytest.Config) -> Iterator[None]:
    """pytest rewrites the asserts in every module of a plugin. Ours need none of that, and where
    the result cannot be cached, as in many containers, it would cost each run over a second.
    """
    finders: list[Any] = list(sys.meta_path)
    sys.meta_path[:] = [f for f in finders if f is not config.pluginmanager.rewrite_hook]
    try:
        yield
    finally:
        sys.meta_path[:] = [*finders, *(f for f in sys.meta_path if f not in finders)]


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix not in (".yaml", ".yml"):
        return None
    asked_for = parent.config.getoption("agent_gate") and parent.session.isinitpath(file_path)
    if not (asked_for or file_path.name.startswith("gate_")):
        return None
    from pytest_agentgate.plugin.suite_files import SuiteModule

    return SuiteModule.from_parent(parent, path=file_path)
