"""The markers, and what becomes of a gated test without `--agent-gate`."""

import inspect
from collections.abc import Callable, Generator
from typing import Any

import pytest

from pytest_agentgate.marks import MARKERS
from pytest_agentgate.plugin import compat

_GRADING = {"hard_gate", "rubric", "pairwise", "calibration"}
_FIXTURES = {"run", "verdict", "evaluate"}
_HEEDED = {*MARKERS, "usefixtures"}
SKIP = pytest.mark.skip(reason="a gated test: run it with --agent-gate")


def declare(config: pytest.Config) -> None:
    for name, function in MARKERS.items():
        config.addinivalue_line("markers", name + _described(function))
    # Other projects have markers named `agent` too, so those are guarded only in a gate run.
    gating = config.getoption("agent_gate")
    compat.keep_function_arguments(
        config, ["hard_gate", "agent", "pairwise"] if gating else ["hard_gate"]
    )


def _described(function: Callable[..., object]) -> str:
    """The options and the summary, for `pytest --markers`."""
    parameters = inspect.signature(function).parameters.values()
    untyped = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    summary, _, _ = (function.__doc__ or "").partition("\n")
    return f"{untyped}: {summary}"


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
