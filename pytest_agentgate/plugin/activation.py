"""Registers the parts of the gate that this process needs."""

from dataclasses import dataclass

import pytest

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.options import OPTIONS
from pytest_agentgate.common.secrets import protect_environment, protect_named, redact
from pytest_agentgate.common.settings import Settings, load_settings
from pytest_agentgate.common.text import tolerate_console
from pytest_agentgate.engine.run_log import Ledger
from pytest_agentgate.plugin import fixtures
from pytest_agentgate.plugin.briefing import KEY, Briefing
from pytest_agentgate.plugin.collection import Collection
from pytest_agentgate.plugin.recorder import Recorder
from pytest_agentgate.plugin.reports import Reports
from pytest_agentgate.plugin.runner import RUNNER, Runner
from pytest_agentgate.plugin.selection import Selection
from pytest_agentgate.plugin.summary import Summary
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
    protect_environment()
    # pytest would otherwise escape a whole message, Chinese too, for one emoji.
    tolerate_console()
    try:
        _activate(config)
    except UsageError as error:
        raise pytest.UsageError(redact(str(error))) from None


def _activate(config: pytest.Config) -> None:
    flags = {setting: config.getoption(f"gate_{setting}") for setting in OPTIONS}
    if briefed := getattr(config, "workerinput", {}).get(KEY):
        from pytest_agentgate.plugin.distributed import Worker, received

        briefing = received(Briefing, briefed)
        settings = load_settings(config.rootpath, flags | briefing.settings)
        _register(config, Worker(_runner(config, settings, briefing), briefing))
        return
    settings = load_settings(config.rootpath, flags)
    scope = scope_of(settings)
    # A changed judge must prove itself again before its grades count.
    settings.require_qualified |= bool(scope and "judge" in scope.kinds)
    if config.getoption("gate_dry_run"):
        from pytest_agentgate.plugin.dry_run import DryRun

        config.option.dist = "no"
        _register(config, DryRun(settings))
    if any(config.getoption(name, False) for name in ("gate_dry_run", *_ONLY_LOOKING)):
        _runner(config, settings, Briefing(scope=scope))
        return

    ledger = Ledger(settings)
    config.add_cleanup(ledger.close)
    recorder = Recorder(config, ledger)
    briefing = recorder.briefing(scope)
    if scope:
        ledger.circumstances.notes.append(scope.reason)
    _register(config, recorder, Summary(recorder), Reports(config, settings))
    if config.getoption("dist", "no") != "no" and config.getoption("tx", None):
        from pytest_agentgate.plugin.distributed import Controller

        _register(config, Controller(config, recorder, briefing))
    else:
        runner = _runner(config, settings, briefing)
        recorder.close_runner = runner.close
        _register(config, OneProcess(runner, recorder))


def _runner(config: pytest.Config, settings: Settings, briefing: Briefing) -> Runner:
    protect_named(settings.judge_headers)
    collection = Collection(config, settings)
    runner = config.stash[RUNNER] = Runner(config, settings, collection, briefing)
    config.add_cleanup(runner.close)  # type: ignore[arg-type]
    _register(config, collection, Selection(settings, briefing.scope), runner)
    config.pluginmanager.register(fixtures, "agentgate-fixtures")
    return runner


def _register(config: pytest.Config, *plugins: object) -> None:
    for plugin in plugins:
        config.pluginmanager.register(plugin, f"agentgate-{type(plugin).__name__.lower()}")


@dataclass(eq=False)
class OneProcess:
    runner: Runner
    recorder: Recorder

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """`--lf` reorders late, so only now is the order final."""
        self.recorder.begin(self.runner.plan(session.items))
