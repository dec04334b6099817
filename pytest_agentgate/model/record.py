"""The run record: `run.json` and the lines of `cases.jsonl`."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from pytest_agentgate.model.diagnosis import FailureGroup
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.model.judge_records import (
    JudgeInfo,
    JudgeReport,
    QualificationStatus,
)
from pytest_agentgate.model.metrics import Metrics
from pytest_agentgate.model.plan import SuitePlan
from pytest_agentgate.model.regression import Regression
from pytest_agentgate.model.strength import Strength
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.model.variants import VariantTable
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.model.vocabulary import CaseDecision, Decision, Kind, Split
from pytest_agentgate.model.world import Derivation

FORMAT = 2

# "unreached": a derived case whose agent had no use for the tool with the fault or planted text.
Excuse = Literal["tolerated", "xfail", "unreached"]


@dataclass(slots=True)
class CaseRecord:
    id: str
    suite: str
    decision: CaseDecision
    summary: str = ""
    hard: bool = False
    # Why a case that did not pass does not decide the run by itself.
    excuse: Excuse | None = None
    # Why the case is expected to fail.
    xfail: str | None = None
    final_score: float | None = None
    raw_weighted_score: float | None = None
    rubric_version: str | None = None
    scenario_type: str | None = None
    input: Any = None
    expected: Any = None
    # The row's own fields, which its rules may read; kept where the case may be promoted.
    fields: dict[str, Any] | None = None
    tags: tuple[str, ...] = ()
    weight: float = 1.0
    kind: Kind = "regular"
    split: Split | None = None
    content: str = ""
    file: str | None = None
    line: int | None = None
    # The pytest node id that runs this case alone.
    nodeid: str | None = None
    judge: JudgeInfo | None = None
    usage: Usage = field(default_factory=Usage)
    trials: list[Verdict] = field(default_factory=list)
    # The trials of each earlier attempt, under `--reruns`.
    attempts: list[list[Verdict]] = field(default_factory=list)
    # Set on a case that `tool_faults` or `injection` made from another.
    derived: Derivation | None = None


@dataclass(slots=True)
class Check:
    """A verdict on a suite, or on the whole run where `suite` is None.

    Example:
        def pytest_agentgate_checks(suite):
            if suite.usage.agent_tokens > 1_000_000:
                yield Check("tokens", "block", "the agent used over a million tokens")
    """

    name: str
    decision: Decision
    message: str
    suite: str | None = None
    value: float | None = None
    threshold: float | None = None


@dataclass(slots=True)
class SuiteRecord:
    IDENTIFIERS: ClassVar = ("name",)

    name: str
    plan: SuitePlan
    # "skipped" where none of its cases ran.
    decision: Decision | Literal["skipped"]
    whole: bool
    counts: dict[str, int]
    metrics: Metrics
    usage: Usage
    # Mean scores, by "rubric.criterion", by layer and by dimension.
    criteria: dict[str, float] = field(default_factory=dict)
    layers: dict[str, float] = field(default_factory=dict)
    dimensions: dict[str, float] = field(default_factory=dict)
    kinds: dict[str, int] = field(default_factory=dict)
    unstable: list[str] = field(default_factory=list)
    # In how many cases each rule had something to check, by its name.
    applied: dict[str, int] = field(default_factory=dict)
    # The rules that held in every case only because they had nothing to check.
    never_applied: list[str] = field(default_factory=list)
    judge: JudgeInfo | None = None
    judge_report: JudgeReport | None = None
    qualifications: list[QualificationStatus] = field(default_factory=list)
    strength: Strength | None = None


@dataclass(slots=True)
class RunEvents:
    """What befell a run, apart from the results of its cases."""

    # Why it ended before its last case.
    stopped: str | None = None
    # The number of pairs at which the sequential test found a regression certain.
    regression_certain_after: int | None = None
    # Why the fresh trials of confirmation ended before they had settled anything.
    confirmation_stopped: str | None = None
    # How many selected cases were skipped as they ran, by suite.
    skipped: dict[str, int] = field(default_factory=dict)
    # The files with suites that skipped themselves at collection.
    skipped_files: list[str] = field(default_factory=list)
    # The paths and node ids under which every suite was collected. They start at the root, ".".
    searched: list[str] = field(default_factory=list)
    # Such as an ordinary test that failed.
    findings: list[Finding] = field(default_factory=list)
    partial_reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Paid for by work that was cancelled.
    unused: Usage = field(default_factory=Usage)

    def absorb(self, other: "RunEvents") -> None:
        self.stopped = self.stopped or other.stopped
        self.confirmation_stopped = self.confirmation_stopped or other.confirmation_stopped
        for suite, count in other.skipped.items():
            self.skipped[suite] = self.skipped.get(suite, 0) + count
        self.skipped_files += [x for x in other.skipped_files if x not in self.skipped_files]
        self.searched += [x for x in other.searched if x not in self.searched]
        self.findings += [finding for finding in other.findings if finding not in self.findings]
        self.partial_reasons += other.partial_reasons
        self.notes += other.notes
        self.unused.add(other.unused)


@dataclass(slots=True)
class RunRecord:
    IDENTIFIERS: ClassVar = ("behind_checks",)

    format: int
    run_id: str
    decision: Decision
    partial: bool
    # Why the decision is not a pass, and why the run is partial.
    reasons: list[str] = field(default_factory=list)
    partial_reasons: list[str] = field(default_factory=list)
    # The same reasons, each with its kind.
    findings: list[Finding] = field(default_factory=list)
    started: str = ""
    finished: str = ""
    stage: Literal["merge", "release"] = "merge"
    commit: str | None = None
    # Whether tracked files differed from the commit.
    dirty: bool | None = None
    # A digest of the state of the code, and how many trials were come by in each way.
    code: str | None = None
    origins: dict[str, int] = field(default_factory=dict)
    shard: str | None = None
    model: str | None = None
    agent_version: str | None = None
    prompt_version: str | None = None
    judge_version: str | None = None
    dataset_version: str | None = None
    # True where pairs were judged, as they always are, in both orders.
    ab_randomized: bool = False
    metrics: Metrics = field(default_factory=Metrics)
    usage: Usage = field(default_factory=Usage)
    checks: list[Check] = field(default_factory=list)
    suites: list[SuiteRecord] = field(default_factory=list)
    regression: Regression | None = None
    strength: Strength | None = None
    # The ids of the failed cases that a failed check rests on, by suite.
    behind_checks: dict[str, list[str]] = field(default_factory=dict)
    # One table for each suite that is parametrized.
    variants: list[VariantTable] = field(default_factory=list)
    # The riskiest first.
    diagnosis: list[FailureGroup] = field(default_factory=list)
    circumstances: RunEvents = field(default_factory=RunEvents)
    notes: list[str] = field(default_factory=list)

    def cases_behind_checks(self) -> set[tuple[str, str]]:
        """By suite and id."""
        return {(suite, name) for suite, ids in self.behind_checks.items() for name in ids}
