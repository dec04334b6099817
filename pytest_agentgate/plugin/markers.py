"""The markers, and what becomes of a gated test without `--agent-gate`."""

import inspect
import re
from collections.abc import Callable, Generator
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import pytest

from pytest_agentgate.marks import MARKERS
from pytest_agentgate.plugin import compat

_GRADING = {"hard_gate", "soft_gate", "rubric", "pairwise", "calibration"}
_FIXTURES = {"run", "verdict", "evaluate"}
_HEEDED = {*MARKERS, "usefixtures"}
# No other project is likely to have markers of these names.
_OURS_ALONE = {"hard_gate", "soft_gate", "tool_faults"}
_OUR_FIXTURES = "pytest_agentgate.plugin.fixtures"
_PROJECTS_OWN = pytest.StashKey[set[str]]()
Marks = list[pytest.Mark]
SKIP = pytest.mark.skip(reason="a gated test: run it with --agent-gate")


def declare(config: pytest.Config) -> None:
    for name, function in MARKERS.items():
        config.addinivalue_line("markers", name + _described(function))
    # Other projects have markers named `agent` too, so those are guarded only in a gate run.
    gating = config.getoption("agent_gate")
    shared = ["agent", "pairwise"] if gating else []
    compat.keep_function_arguments(config, [*_OURS_ALONE, *shared])


def _described(function: Callable[..., object]) -> str:
    """The options and the summary, for `pytest --markers`."""
    parameters = inspect.signature(function).parameters.values()
    untyped = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    summary, _, _ = (function.__doc__ or "").partition("\n")
    return f"{untyped}: {summary}"


def gate_marks(collector: pytest.Collector, function: Any) -> list[pytest.Mark]:
    """The function's markers, nearest first; none unless it is a gated test."""
    own, inherited = _all_marks(collector, function)
    if not any(mark.name in MARKERS for mark in own + inherited):
        return []
    theirs = collector.config.stash.get(_PROJECTS_OWN, None)
    if theirs is None:
        theirs = _projects_own_markers(collector.config)
    own, inherited = ([m for m in marks if _is_ours(m, theirs)] for marks in (own, inherited))
    marks = own + inherited
    stated = {mark.name for mark in marks if mark.args or mark.kwargs}
    graded = any(mark.name in _GRADING or mark.name == "gate" for mark in marks)
    if (graded or "dataset" in stated) and _takes_our_fixture(collector, function):
        return marks
    # A module's markers leave its ordinary tests alone.
    if "dataset" not in stated and not any(m.name in _GRADING & stated for m in own):
        return []
    if stated & _OURS_ALONE or _does_nothing(function):
        return marks
    # Other projects have markers named `dataset` and `rubric`, and their tests must run.
    if collector.config.getoption("agent_gate") and not stated & theirs:
        return marks
    has_agent = "agent" in stated or compat.fixtures_named(collector, "agent")
    datasets = [mark for mark in marks if mark.name == "dataset"]
    if "dataset" in theirs and stated == {"dataset"} and all(map(_is_only_a_path, datasets)):
        return []
    is_recorded = any(mark.kwargs.get("recorded") for mark in datasets)
    has_cases = any(_names_cases(mark, collector.path.parent) for mark in datasets)
    return marks if has_cases and (has_agent or is_recorded) else []


def misspelt_marker(collector: pytest.Collector, function: Any) -> str | None:
    """What is wrong with a marker that nobody declared, and that is nearly one of the gate's."""
    own, inherited = _all_marks(collector, function)
    for mark in own + inherited:
        if mark.name in _HEEDED or mark.name == "parametrize" or not (mark.args or mark.kwargs):
            continue
        close = get_close_matches(mark.name.lower(), list(MARKERS), n=1, cutoff=0.75)
        if close and mark.name not in _declared(collector.config):
            return f"there is no marker `{mark.name}`; did you mean `{close[0]}`?"
    return None


def _all_marks(collector: pytest.Collector, function: Any) -> tuple[Marks, Marks]:
    own = getattr(getattr(function, "__func__", function), "pytestmark", None)
    return own if isinstance(own, list) else [], list(collector.iter_markers())


def _declared(config: pytest.Config) -> list[str]:
    return [re.split(r"[(:]", line)[0].strip() for line in config.getini("markers")]


def _projects_own_markers(config: pytest.Config) -> set[str]:
    """Those of the gate's names that the project, or another plugin, declares too."""
    declared = _declared(config)
    theirs = config.stash[_PROJECTS_OWN] = {name for name in MARKERS if declared.count(name) > 1}
    return theirs


def _is_ours(mark: pytest.Mark, theirs: set[str]) -> bool:
    """Under a name that both use, it is the project's unless it has our marker's arguments."""
    if mark.name not in theirs or mark.name == "agent":
        return mark.name in _HEEDED and (mark.name not in theirs or bool(mark.args or mark.kwargs))
    try:
        inspect.signature(MARKERS[mark.name]).bind(*mark.args, **mark.kwargs)
    except TypeError:
        return mark.name in _OURS_ALONE
    return True


def _takes_our_fixture(collector: pytest.Collector, function: Any) -> bool:
    """The project may have a fixture or a parameter of its own named `run`."""
    names = _FIXTURES.intersection(inspect.signature(function).parameters)
    own, inherited = _all_marks(collector, function)
    for mark in own + inherited:
        if mark.name == "parametrize" and mark.args:
            given = mark.args[0]
            names -= set(given.replace(",", " ").split() if isinstance(given, str) else given)
    defined = ((name, compat.fixtures_named(collector, name)) for name in names)
    return any(not found or found[-1].func.__module__ == _OUR_FIXTURES for _, found in defined)


def _does_nothing(function: Any) -> bool:
    from pytest_agentgate.plugin.body import Body

    return Body.of(function, function.__name__).is_empty


def _is_only_a_path(mark: pytest.Mark) -> bool:
    return not mark.kwargs and all(isinstance(source, str | Path) for source in mark.args)


def _names_cases(mark: pytest.Mark, folder: Path) -> bool:
    source = mark.args[0] if mark.args else mark.kwargs.get("source")
    if not isinstance(source, str | Path):
        return source is not None
    return bool(Path(source).suffix or "*" in str(source) or (folder / source).exists())


def is_test(collector: pytest.Module | pytest.Class, name: str, value: object) -> bool:
    return inspect.isroutine(value) and collector.istestfunction(value, name)


class SkipGated:
    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(
        self, collector: pytest.Module | pytest.Class, name: str, obj: object
    ) -> Generator[None, Any, Any]:
        made = yield
        if made and is_test(collector, name, obj) and gate_marks(collector, obj):
            for item in made if isinstance(made, list) else [made]:
                item.add_marker(SKIP)
        return made
