"""The markers, and what becomes of a gated test without `--agent-gate`."""

import inspect
from collections.abc import Generator
from fnmatch import fnmatch
from functools import partial
from typing import Any

import pytest

MARKERS = {
    "dataset": "(source, *, recorded=False, fields=None, repeat=1): one gated test per case",
    "agent": "(name): the agent under test, as a fixture's name or module:attribute",
    "hard_gate": "(*rules): rules that every run must keep, whatever its score",
    "rubric": "(source, *, min_score=0.7): weighted criteria, scored by code or by the judge",
    "pairwise": "(rubric=None, *, judge=None, rounds=1, against=None): judge pairs in both orders",
    "calibration": "(label='label'): measure the rubric's judge against gold labels",
    "gate": "(**thresholds): checks on the whole suite, such as min_pass_rate",
}
_GRADING = {"hard_gate", "rubric", "pairwise", "calibration"}
_FIXTURES = {"run", "verdict", "evaluate"}
_HEEDED = {*MARKERS, "usefixtures"}
SKIP = pytest.mark.skip(reason="a gated test: run it with --agent-gate")


def declare(config: pytest.Config) -> None:
    for name, summary in MARKERS.items():
        config.addinivalue_line("markers", name + summary)
    # Other projects have markers named `agent` too, so those are guarded only in a gate run.
    gating = config.getoption("agent_gate")
    for name in ("hard_gate", "agent", "pairwise") if gating else ("hard_gate",):
        vars(pytest.mark)[name] = _KeepsFunctions(name, config.getini("python_functions"))
        config.add_cleanup(partial(vars(pytest.mark).pop, name, None))


class _KeepsFunctions(pytest.MarkDecorator):
    """pytest takes a marker's one function argument for the test that is being decorated, and
    the real test vanishes. This keeps any function that is not named like a test as an argument.
    """

    def __init__(self, name: str, test_names: list[str]) -> None:
        vars(self).update(vars(getattr(pytest.mark, name)), test_names=test_names)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and inspect.isroutine(args[0]):
            patterns = vars(self)["test_names"]
            if not any(fnmatch(args[0].__name__, f"{pattern}*") for pattern in patterns):
                return self.with_args(*args, **kwargs)
        return super().__call__(*args, **kwargs)


def gate_marks(collector: pytest.Collector, function: Any) -> list[pytest.Mark]:
    """The function's markers, nearest first; none unless it is a gated test."""
    own = getattr(getattr(function, "__func__", function), "pytestmark", None)
    own = [mark for mark in own if mark.name in _HEEDED] if isinstance(own, list) else []
    marks = own + [mark for mark in collector.iter_markers() if mark.name in _HEEDED]
    if not marks:
        return []
    if any(mark.name == "dataset" and (mark.args or mark.kwargs) for mark in marks):
        return marks
    if any(mark.name in _GRADING and (mark.args or mark.kwargs) for mark in own):
        return marks
    # A module's markers leave its ordinary tests alone.
    graded = any(mark.name in _GRADING or mark.name == "gate" for mark in marks)
    return marks if graded and _FIXTURES & set(inspect.signature(function).parameters) else []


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
