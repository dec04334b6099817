"""Registers the parts of the gate that this process needs."""

import os
from collections.abc import Generator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import pairwise

import pytest

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.heap import collecting_seldom, present_objects_unswept
from pytest_agentgate.common.options import OPTIONS
from pytest_agentgate.common.secrets import protecting_environment, redact
from pytest_agentgate.common.settings import Settings, load_settings
from pytest_agentgate.common.text import tolerate_console
from pytest_agentgate.engine.messages import Assignment
from pytest_agentgate.engine.session import Session
from pytest_agentgate.model.record import RunEvents
from pytest_agentgate.plugin import compat, fixtures
from pytest_agentgate.plugin.collected import KEY
from pytest_agentgate.plugin.collection import Collection
from pytest_agentgate.plugin.decider import Decider
from pytest_agentgate.plugin.runner import RUNNER, Runner
from pytest_agentgate.plugin.summary import Summary
from pytest_agentgate.suite.hooks import Hooks
from pytest_agentgate.suite.scope import scope_of

# Options under which pytest runs no test, so that there is nothing to decide.
_ONLY_LOOKING = (
    "collectonly",
    "setuponly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "markers",
    "help",
    "cacheshow",
)


def activate(config: pytest.Config) -> None:
    # pytest undoes them last, after the session has closed.
    for_this_run = ExitStack()
    config.add_cleanup(for_this_run.close)
    for_this_run.enter_context(protecting_environment())
    for_this_run.enter_context(collecting_seldom())
    for_this_run.enter_context(present_objects_unswept())
    # pytest would otherwise escape a whole message, Chinese too, for one emoji.
    tolerate_console()
    try:
        _activate(config)
    except UsageError as error:
        raise pytest.UsageError(redact(str(error))) from None


def _activate(config: pytest.Config) -> None:
    flags = {setting: config.getoption(f"gate_{setting}") for setting in OPTIONS}
    if sent := compat.worker_input(config).get(KEY):
        from pytest_agentgate.plugin.distributed import Worker, received

        assignment = received(Assignment, sent)
        settings = load_settings(config.rootpath, flags | assignment.settings)
        _register(config, Worker(config, _runner(config, _session(config, settings, assignment))))
        return
    misplaced = _misplaced_root(config)
    settings = load_settings(config.rootpath, flags)
    if config.getoption("gate_dry_run"):
        from pytest_agentgate.plugin.dry_run import DryRun

        config.option.dist = "no"
        _register(config, DryRun(settings))
    if any(config.getoption(name, False) for name in ("gate_dry_run", *_ONLY_LOOKING)):
        _runner(config, _session(config, settings, Assignment(scope=scope_of(settings))))
        return
    session = _session(config, settings)
    if misplaced:
        session.note(misplaced)
    decider = Decider(config, session)
    _register(config, decider, Summary(config, decider))
    if config.getoption("dist", "no") != "no" and config.getoption("tx", None):
        from pytest_agentgate.plugin.distributed import Controller

        _register(config, Controller(config, decider))
    else:
        _register(config, OneProcess(_runner(config, session), decider))


def _misplaced_root(config: pytest.Config) -> str | None:
    """Says so if an option's path has moved the rootdir. Where that loses settings, it raises."""
    typed = config.invocation_params.args
    moved = [
        f"{option}={value}"
        for option, value in pairwise(map(str, typed))
        if option.startswith("--gate-")
        and "=" not in option
        and value not in config.getoption("file_or_dir")
        and os.path.exists(config.invocation_params.dir / value)
    ]
    if not moved:
        return None
    root, has_settings = compat.setup_without_misread_values(config)
    if root == config.rootpath:
        return None
    problem = (
        f"pytest took an option's value for a test's path, and so made {config.rootpath} the "
        f"rootdir in place of {root}; write {' '.join(moved)}"
    )
    if has_settings:
        raise UsageError(problem)
    return problem


def _session(
    config: pytest.Config, settings: Settings, assignment: Assignment | None = None
) -> Session:
    hooks = Hooks(settings)
    _register(config, HookFeeder(hooks))
    deadlines = not config.getoption("usepdb", False)
    session = Session(settings, hooks, assignment, deadlines=deadlines)
    config.add_cleanup(session.close)
    return session


def _runner(config: pytest.Config, session: Session) -> Runner:
    collection = Collection(session)
    runner = config.stash[RUNNER] = Runner(config, session, collection)
    _register(config, collection, runner)
    config.pluginmanager.register(fixtures, "agentgate-fixtures")
    return runner


def _register(config: pytest.Config, *plugins: object) -> None:
    for plugin in plugins:
        config.pluginmanager.register(plugin, f"agentgate-{type(plugin).__name__.lower()}")


@dataclass(eq=False)
class HookFeeder:
    """Hands each of pytest's plugins, `conftest.py` files included, to the session's hooks."""

    hooks: Hooks

    def pytest_plugin_registered(self, plugin: object) -> None:
        try:
            self.hooks.register(plugin)
        except UsageError as error:
            raise pytest.UsageError(str(error)) from None


class OneProcess:
    def __init__(self, runner: Runner, decider: Decider) -> None:
        self._runner, self._decider = runner, decider
        runner.deliver = decider.take
        decider.runners_events = self._ended

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """`--lf` reorders late, so only now is the order final."""
        self._decider.begin(self._runner.plan(session.items))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        with self._runner.able_to_ask_again(session):
            result = yield
            while requests := self._decider.session.next_trials():
                self._runner.run_again(requests)
        return result

    def _ended(self) -> RunEvents:
        self._runner.lookahead.hand_on_ended()
        return self._runner.events
