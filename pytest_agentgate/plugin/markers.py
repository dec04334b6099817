"""The markers, and what becomes of a gated test without `--agent-gate`."""

import inspect
from collections.abc import Callable, Generator, Iterable
from fnmatch import fnmatch
from typing import Any

import pytest

from pytest_agentgate.marks import MARKERS

_GRADING = {"hard_gate", "rubric", "pairwise", "calibration"}
_FIXTURES = {"run", "verdict", "evaluate"}
_HEEDED = {*MARKERS, "usefixtures"}
SKIP = pytest.mark.skip(reason="a gated test: run it with --agent-gate")


def declare(config: pytest.Config) -> None:
    for name, function in MARKERS.items():
        config.addinivalue_line("markers", name + _described(function))
    # Other projects have markers named `agent` too, so those are guarded only in a gate run.
    gating = config.getoption("agent_gate")
    keep_function_arguments(config, ["hard_gate", "agent", "pairwise"] if gating else ["hard_gate"])


def _described(function: Callable[..., object]) -> str:
    """The options and the summary, for `pytest --markers`."""
    parameters = inspect.signature(function).parameters.values()
    untyped = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    summary, _, _ = (function.__doc__ or "").partition("\n")
    return f"{untyped}: {summary}"


def keep_function_arguments(config: pytest.Config, marker_names: Iterable[str]) -> None:
    """For this run, let these markers take a function as their only argument.

    pytest takes such an argument for the test that is being decorated, and the real test
    vanishes. Here a function stays an argument unless it is named like a test.
    """
    test_patterns = [f"{prefix}*" for prefix in config.getini("python_functions")]

    class KeepsFunctions(pytest.MarkDecorator):
        def __init__(self, mark: pytest.Mark) -> None:
            self.mark = mark

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            is_function = len(args) == 1 and inspect.isroutine(args[0])
            if is_function and not any(fnmatch(args[0].__name__, p) for p in test_patterns):
                return self.with_args(*args, **kwargs)
            return super().__call__(*args, **kwargs)

    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    for name in marker_names:
        # `pytest.mark` makes up any attribute, so `patch.setattr` would leave one behind.
        patch.setitem(vars(pytest.mark), name, KeepsFunctions(getattr(pytest.mark, name).mark))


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
