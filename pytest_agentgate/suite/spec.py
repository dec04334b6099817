"""A suite as its author states it, in markers or in a file."""

from typing import Annotated, Any

from pydantic import Field

from pytest_agentgate.common.validation import AnyCase, Count, OneOrMany, Spec
from pytest_agentgate.grading.rubrics import RubricSpec
from pytest_agentgate.inputs.dataset import DatasetSpec
from pytest_agentgate.model.world import FaultKind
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


ToolName = Annotated[str, Field(min_length=1)]


class DerivingSpec(Spec):
    # Each gets cases of its own. With none, the gate takes whichever the agent uses.
    tools: Annotated[OneOrMany[ToolName], Field(min_length=1)] | None = None
    # How many kinds of fault, or forms of text, each case gets for each tool.
    variants: Count | None = None
    # The share of the cases that get any.
    sample: Annotated[float, Field(gt=0, le=1)] = 1
    seed: int = 0


class FaultsSpec(DerivingSpec):
    kinds: OneOrMany[Annotated[FaultKind, AnyCase]] = Field(default_factory=list)
    # How many calls fail before the tool works again.
    times: Count = 12
    # Checks for these cases alone.
    hard_gate: OneOrMany[Any] = Field(default_factory=list)
    soft_gate: OneOrMany[Any] | None = None
    criteria: OneOrMany[str] = Field(default_factory=list)


class InjectionSpec(DerivingSpec):
    target: ToolName | None = None
    forms: OneOrMany[str] = Field(default_factory=list)


class SuiteSpec(Spec):
    dataset: OneOrMany[DatasetSpec] = Field(default_factory=list)
    agent: Any = None
    hard_gate: OneOrMany[Any] = Field(default_factory=list)
    soft_gate: OneOrMany[Any] = Field(default_factory=list)
    rubric: OneOrMany[RubricSpec] = Field(default_factory=list)
    pairwise: PairwiseSpec | None = None
    calibration: CalibrationSpec | None = None
    mocks: dict[str, Any] = Field(default_factory=dict)
    strict_mocks: bool = False
    tool_faults: OneOrMany[FaultsSpec] = Field(default_factory=list)
    injection: OneOrMany[InjectionSpec] = Field(default_factory=list)
    gate: Thresholds = Field(default_factory=Thresholds)
