"""A suite as its author states it, in markers or in a file."""

from typing import Any

from pydantic import Field

from pytest_agentgate.common.validation import Count, OneOrMany, Spec
from pytest_agentgate.grading.rubrics import RubricSpec
from pytest_agentgate.inputs.dataset import DatasetSpec
from pytest_agentgate.suite.thresholds import Thresholds


class PairwiseSpec(Spec):
    rubric: Any = None
    # `fn(case, first, second)`, in place of a model.
    judge: Any = None
    rounds: Count = 1
    # Compare the agent with stored outputs, not `chosen` with `rejected`: a run folder, a
    # dataset file, or the name of a field of each row.
    against: Any = None


class CalibrationSpec(Spec):
    # The field that holds pass or fail, or a band for each criterion.
    label: str = "label"


class SuiteSpec(Spec):
    dataset: OneOrMany[DatasetSpec] = Field(default_factory=list)
    agent: Any = None
    hard_gate: OneOrMany[Any] = Field(default_factory=list)
    soft_gate: OneOrMany[Any] = Field(default_factory=list)
    rubric: OneOrMany[RubricSpec] = Field(default_factory=list)
    pairwise: PairwiseSpec | None = None
    calibration: CalibrationSpec | None = None
    gate: Thresholds = Field(default_factory=Thresholds)
