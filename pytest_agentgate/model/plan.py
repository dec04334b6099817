"""What a run sets out to do: `plan.json`."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from pytest_agentgate.model.modes import MODES, Mode, ModeName


@dataclass(slots=True)
class CriterionInfo:
    id: str
    description: str
    bands: dict[int, str]


@dataclass(slots=True)
class RubricInfo:
    name: str
    version: str
    # Of all that the rubric says, its prompt and guidance included.
    fingerprint: str
    min_score: float | None
    # "model" or "function"; None where code scores every criterion.
    judge: Literal["model", "function"] | None
    samples: int = 1
    # How a mined or drafted rubric was made.
    provenance: dict[str, Any] | None = None
    # Those that the judge scores, for whoever labels. The fingerprint already covers them.
    criteria: list[CriterionInfo] = field(default_factory=list, compare=False)


@dataclass(slots=True)
class RuleInfo:
    name: str
    layer: str
    dimension: str
    fingerprint: str
    soft: bool = False


@dataclass(slots=True)
class Leak:
    case: str
    split: str
    twin: str
    twin_split: str
    similarity: float


@dataclass(slots=True)
class SuitePlan:
    """What is known of a suite before it runs."""

    IDENTIFIERS: ClassVar = ("name",)

    name: str
    mode: ModeName = "scoring"
    # How many cases a whole run of it grades; those that the dataset itself skips are apart.
    cases: int = 0
    skipped: int = 0
    dataset_version: str = ""
    # Of the stored answers and labels too, which the dataset's version leaves out.
    answers_version: str | None = None
    recorded: bool = False
    repeat: int = 1
    thresholds: dict[str, Any] = field(default_factory=dict)
    rules: list[RuleInfo] = field(default_factory=list)
    rubrics: list[RubricInfo] = field(default_factory=list)
    # Cases that are the same, or nearly, in two splits or among a rubric's examples.
    leaks: list[Leak] = field(default_factory=list)
    line: int | None = None
    # Of all the cases in its pass rate, so that a shard knows its own share.
    weight: float | None = None
    # The filters that the project's files put on every run. None where they are not known.
    standing_selection: list[str] | None = None
    # Whether its file says `skip_without_judge`, and there is none.
    skipped_by_its_file: bool = False

    @property
    def grading(self) -> Mode:
        return MODES[self.mode]


@dataclass(slots=True)
class RunPlan:
    """`plan.json`: what a run set out to do. A resume and a merge are checked against it."""

    format: int
    run_id: str
    started: str
    suites: list[SuitePlan] = field(default_factory=list)
    # The ids of the cases that were selected, by suite, in order.
    selected: dict[str, list[str]] = field(default_factory=dict)
    shard: tuple[int, int] | None = None
    commit: str | None = None
    dirty: bool | None = None
    # A digest of the state of the code. None in a plan of format 1.
    code: str | None = None
    model: str | None = None
    agent_version: str | None = None
    prompt_version: str | None = None
    # The baseline that it was compared with, from the project's folder.
    baseline: str | None = None
    # A shard's settings that take effect only in the merge.
    deferred: dict[str, Any] = field(default_factory=dict)
