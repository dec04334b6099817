"""Reads a test's markers as a suite."""

from collections.abc import Sequence
from typing import Any

import pytest

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.validation import Spec
from pytest_agentgate.grading.rubrics import RubricSpec
from pytest_agentgate.inputs.dataset import DatasetSpec
from pytest_agentgate.suite.spec import (
    CalibrationSpec,
    FaultsSpec,
    InjectionSpec,
    PairwiseSpec,
    SuiteSpec,
)
from pytest_agentgate.suite.thresholds import Thresholds


class _MocksMarker(Spec):
    answers: dict[str, Any] | None = None
    strict: bool = False


# Each marker's options, and the one that may be given without its name.
_SHAPES: dict[str, tuple[type[Spec], str | None]] = {
    "dataset": (DatasetSpec, "source"),
    "rubric": (RubricSpec, "source"),
    "pairwise": (PairwiseSpec, "rubric"),
    "calibration": (CalibrationSpec, "label"),
    "mocks": (_MocksMarker, "answers"),
    "injection": (InjectionSpec, None),
    "gate": (Thresholds, None),
}
_STACKING = ("dataset", "rubric", "hard_gate", "soft_gate", "tool_faults", "injection")


def suite_spec(marks: Sequence[pytest.Mark]) -> SuiteSpec:
    """`marks` are nearest first. They stack in the order written; the nearest threshold wins."""
    stated: dict[str, Any] = {"mocks": {}, **{name: [] for name in _STACKING}}
    thresholds: dict[str, Any] = {}
    for mark in reversed(marks):
        if mark.name in ("hard_gate", "soft_gate"):
            if mark.kwargs or not mark.args:
                raise UsageError(f"`{mark.name}` takes one or more rules, and nothing else")
            for given in mark.args:
                stated[mark.name] += given if isinstance(given, list | tuple) else [given]
        elif mark.name == "agent":
            if len(mark.args) != (0 if mark.kwargs else 1):
                raise UsageError("`agent` takes a fixture's name, module:attribute, or http=...")
            options = dict(mark.kwargs)
            stated["agent"] = mark.args[0] if mark.args else options.get("name", options)
        elif mark.name == "gate":
            thresholds |= _options(mark).model_dump(exclude_unset=True)
        elif mark.name == "mocks":
            options = dict(_options(mark))
            stated["mocks"] |= options["answers"] or {}
            if "strict" in mark.kwargs:
                stated["strict_mocks"] = options["strict"]
        elif mark.name == "tool_faults":
            kinds = [
                k for arg in mark.args for k in (arg if isinstance(arg, list | tuple) else [arg])
            ]
            faults = FaultsSpec.parse({"kinds": kinds, **mark.kwargs}, "the tool_faults marker")
            stated["tool_faults"].append(faults)
        elif mark.name in _STACKING:
            stated[mark.name].append(_options(mark))
        elif mark.name in _SHAPES:
            stated[mark.name] = _options(mark)
    return SuiteSpec.parse(stated | {"gate": thresholds}, "markers")


def _options(mark: pytest.Mark) -> Spec:
    shape, first = _SHAPES[mark.name]
    if len(mark.args) > (1 if first else 0):
        names = ", ".join(f"{name}=" for name in shape.model_fields if name != first)
        raise UsageError(f"`{mark.name}` takes its options by name: {names}")
    named = {str(first): mark.args[0]} if mark.args else {}
    return shape.parse(named | dict(mark.kwargs), f"the {mark.name} marker")
