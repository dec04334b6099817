import compileall
import gc
import importlib
import os
import sys
from pathlib import Path

import pytest
from fake_judge import FakeJudge
from project import Project

from pytest_agentgate.common import secrets

# Loaded now, so that pytester's runs share them and do not each import a copy.
importlib.import_module("pytest_agentgate.plugin.activation")

KEY = "sk-test-0123456789abcdef"


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets with known answers."""
    folder = os.environ.get("GATE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set GATE_TEST_DATA to the folder of public data sets")
    return Path(folder).resolve()


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    """A developer's own key or judge must never be reached from a test."""
    for name in list(os.environ):
        if name.startswith(("AGENTGATE_", "OPENAI_", "GITHUB_", "PYTEST_XDIST_")) or name == "CI":
            monkeypatch.delenv(name)
    # Runs in this process share the secrets that are known, and saying one fails a case.
    secrets.forget()


@pytest.fixture
def project(pytester, monkeypatch):
    """Runs load this plugin and xdist alone; a test adds others with `-p`."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "pytest_agentgate.plugin.entry,xdist.plugin")
    # That plugin ends each run with full garbage collections, of all that these tests have loaded.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:unraisableexception")
    # A run in this process would hand all that these tests have loaded back to the collector.
    for name in ("freeze", "unfreeze"):
        monkeypatch.setattr(gc, name, lambda: None)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    # pytester forgets each module that a run imported. Libraries must stay: numpy cannot be
    # imported twice, and openai is slow to.
    restore = type(pytester._sys_modules_snapshot).restore

    def forget_only_the_project(snapshot):
        folder = str(pytester.path.parent)
        libraries = {
            name: module
            for name, module in list(sys.modules.items())
            if not str(vars(module).get("__file__") or vars(module).get("__path__")).count(folder)
        }
        restore(snapshot)
        sys.modules.update(libraries)

    monkeypatch.setattr(type(pytester._sys_modules_snapshot), "restore", forget_only_the_project)
    yield Project(pytester)
    pytester._sys_modules_snapshot = type(pytester._sys_modules_snapshot)()


@pytest.fixture
def endpoint(monkeypatch):
    """A judge on loopback, which the environment names."""
    server = FakeJudge()
    monkeypatch.setenv("AGENTGATE_JUDGE_MODEL", "fake")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    yield server
    server.close()


def pytest_collection_finish():
    """Many tests start an interpreter, which may be told to write no bytecode of its own."""
    compileall.compile_dir(Path(secrets.__file__).parents[1], quiet=1)
    gc.freeze()
