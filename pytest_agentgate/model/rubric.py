"""What "good" means: weighted criteria, each with bands."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pytest_agentgate.common.validation import AnyCase, Count, Share, Spec
from pytest_agentgate.model.vocabulary import Dimension, Layer

Text = Annotated[str, Field(min_length=1)]
SCENARIO_KEY = "scenario_type"


class Criterion(Spec):
    id: Text
    description: str = ""
    weight: Annotated[float, Field(ge=0)] = 1.0
    bands: dict[int, str] = Field(default_factory=lambda: {0: "Not met", 1: "Met"})
    critical: bool = False
    evidence: Annotated[Literal["required", "optional"], AnyCase] = "required"
    layer: Annotated[Layer | None, AnyCase] = None
    dimension: Annotated[Dimension | None, AnyCase] = None
    # A `@rule` object or a built-in rule as YAML spells it. Code scores such a criterion.
    rule: Any = None

    @model_validator(mode="after")
    def _gradable(self) -> Self:
        if len(self.bands) < 2:
            raise ValueError(f"criterion {self.id!r} needs two or more bands, or no `bands` key")
        if self.rule is None and not self.description and "bands" not in self.model_fields_set:
            raise ValueError(f"criterion {self.id!r} needs a `description` or a `rule`")
        return self

    @property
    def top(self) -> int:
        return max(self.bands)

    @property
    def bottom(self) -> int:
        return min(self.bands)

    def scaled(self, band: int) -> float:
        return (band - self.bottom) / (self.top - self.bottom)


class Example(Spec):
    """A graded run that is shown to the judge."""

    input: Any
    output: Any
    bands: dict[str, int] = Field(default_factory=dict)
    note: str = ""


class Rubric(Spec):
    """Weighted criteria, each scored by the judge or by a rule.

    Example:
        Rubric(name="tone", criteria=[{"id": "polite", "description": "It stays polite."}])
    """

    name: Text = "rubric"
    version: str = "1"
    description: str = ""
    criteria: Annotated[list[Criterion], Field(min_length=1)]
    # Show the judge the case's `expected` value: always, never, or where the case has one.
    reference: Annotated[Literal["required", "optional", "none"], AnyCase] = "optional"
    # Domain knowledge for the judge, as text and as a file beside the rubric.
    guidance: str = ""
    guidance_file: str | None = None
    examples: list[Example] = Field(default_factory=list)
    scenario_types: list[Text] = Field(default_factory=list)
    # Replaces the opening instructions; the criteria and the reply format still follow.
    prompt: str | None = None
    language: str | None = None
    samples: Count = 1
    min_evidence_coverage: Share = 0.5
    # Suggestions from `agentgate draft`. A rubric never applies them: `hard_gate` does.
    suggested_hard_gates: list[Any] = Field(default_factory=list)
    provenance: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _scorable(self) -> Self:
        ids = Counter(criterion.id for criterion in self.criteria)
        if repeated := [name for name, count in ids.items() if count > 1]:
            raise ValueError(f"two criteria have the id {repeated[0]!r}; give each its own")
        if self.scenario_types and SCENARIO_KEY in ids:
            raise ValueError(f"{SCENARIO_KEY!r} is taken by `scenario_types`; rename the criterion")
        if not any(criterion.weight for criterion in self.criteria):
            raise ValueError("all weights are 0; give at least one criterion a weight above 0")
        return self

    @property
    def judged(self) -> list[Criterion]:
        return [criterion for criterion in self.criteria if criterion.rule is None]
