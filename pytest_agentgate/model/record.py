"""The run record: `run.json` and the lines of `cases.jsonl`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.model.vocabulary import CaseDecision, Cause, Decision, Kind, Split

FORMAT = 1

Mode = Literal["scoring", "pairwise", "versus", "calibration"]
Finding = tuple[Decision, str]
Excuse = Literal["tolerated", "xfail"]


@dataclass(slots=True)
class Usage:
    """What was paid for. `calls` and the two token counts are the judge's."""

    calls: int = 0
    cached_calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    agent_calls: int = 0
    agent_tokens: int = 0
    # None unless the settings give a price.
    cost: float | None = None

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens + self.agent_tokens

    def add(self, other: "Usage", times: int = 1) -> None:
        self.calls += times * other.calls
        self.cached_calls += times * other.cached_calls
        self.prompt_tokens += times * other.prompt_tokens
        self.completion_tokens += times * other.completion_tokens
        self.agent_calls += times * other.agent_calls
        self.agent_tokens += times * other.agent_tokens
        if other.cost is not None:
            self.cost = round((self.cost or 0.0) + times * other.cost, 12)


@dataclass(slots=True)
class JudgeInfo:
    model: str
    # Of the model and its options.
    fingerprint: str
    # The optional request fields that the endpoint accepted; empty if no call was needed.
    sent: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class CaseRecord:
    id: str
    suite: str
    decision: CaseDecision
    summary: str = ""
    hard: bool = False
    # Why a case that did not pass does not decide the run by itself.
    excuse: Excuse | None = None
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


@dataclass(slots=True)
class Check:
    """A verdict on a suite, or on the whole run where `suite` is None."""

    name: str
    decision: Decision
    message: str
    suite: str | None = None
    value: float | None = None
    threshold: float | None = None


@dataclass(slots=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(slots=True)
class Metrics:
    """None where not measured."""

    rule_pass_rate: float | None = None
    pass_rate: float | None = None
    mean_score: float | None = None
    error_rate: float | None = None
    pass_hat_k: dict[str, float] | None = None
    pass_at_k: dict[str, float] | None = None
    judge_accuracy: float | None = None
    position_consistency: float | None = None
    win_rate: float | None = None
    business_lift: dict[str, Any] | None = None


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


@dataclass(slots=True)
class RuleInfo:
    name: str
    layer: str
    dimension: str
    fingerprint: str


@dataclass(slots=True)
class SuitePlan:
    """What is known of a suite before it runs."""

    name: str
    mode: Mode = "scoring"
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
    leaks: list["Leak"] = field(default_factory=list)
    line: int | None = None


@dataclass(slots=True)
class Leak:
    case: str
    split: str
    twin: str
    twin_split: str
    similarity: float


@dataclass(slots=True)
class JudgeFigures:
    """How a judge did on pairs or gold labels. Rates carry a 95% interval."""

    cases: int
    rates: dict[str, Estimate]
    kappa: float | None = None


@dataclass(slots=True)
class JudgeReport:
    overall: JudgeFigures
    # In plain words, such as "consistent and wrong".
    findings: list[str] = field(default_factory=list)
    splits: dict[str, JudgeFigures] = field(default_factory=dict)
    criteria: dict[str, JudgeFigures] = field(default_factory=dict)
    # Case ids, the worst disagreement first.
    worst: list[str] = field(default_factory=list)


@dataclass(slots=True)
class QualificationStatus:
    rubric: str
    mode: Literal["scoring", "pairwise"]
    status: Literal["qualified", "unqualified", "stale", "missing"]
    message: str
    date: str | None = None


@dataclass(slots=True)
class SuiteRecord:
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
    judge: JudgeInfo | None = None
    judge_report: JudgeReport | None = None
    qualifications: list[QualificationStatus] = field(default_factory=list)


@dataclass(slots=True)
class Difference:
    """Candidate minus baseline over paired cases, with a 95% interval."""

    scope: str
    metric: Literal["pass_rate", "score"]
    pairs: int
    baseline: float
    change: Estimate
    p_value: float
    # The p-value below which this difference counts as a regression.
    alpha: float
    regressed: bool


@dataclass(slots=True)
class CaseChange:
    suite: str
    id: str
    summary: str = ""


@dataclass(slots=True)
class Regression:
    """The comparison with a baseline."""

    baseline_runs: list[str]
    differences: list[Difference] = field(default_factory=list)
    # The least fall in pass rate that this many cases would catch four times in five.
    detectable_drop: float | None = None
    newly_failing: list[CaseChange] = field(default_factory=list)
    newly_fixed: list[CaseChange] = field(default_factory=list)
    new: list[CaseChange] = field(default_factory=list)
    removed: list[CaseChange] = field(default_factory=list)
    edited: list[CaseChange] = field(default_factory=list)
    # Loosened thresholds, dropped rules and deleted cases.
    callouts: list[str] = field(default_factory=list)


@dataclass(slots=True)
class FailureGroup:
    """Cases that did not pass for one and the same cause."""

    cause: Cause
    # The rule, criterion or fault that they share.
    title: str
    owner: str | None
    action: str
    # The command that shows whether a fix worked.
    command: str
    # The sum of the cases' weights: doubled for a hard failure, and again for a safety case.
    risk: float
    count: int
    # The first 10,000 of them.
    cases: list[CaseChange]
    # Failures in higher layers that this cause explains.
    explains: list[str] = field(default_factory=list)


@dataclass(slots=True)
class Circumstances:
    """What befell a run, apart from the results of its cases."""

    # Why it ended before its last case.
    stopped: str | None = None
    # The number of pairs at which the sequential test found a regression certain.
    regression_certain_after: int | None = None
    # How many selected cases were skipped as they ran, by suite.
    skipped: dict[str, int] = field(default_factory=dict)
    # Such as an ordinary test that failed.
    findings: list[Finding] = field(default_factory=list)
    partial_reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Paid for by work that was cancelled.
    unused: Usage = field(default_factory=Usage)

    def absorb(self, other: "Circumstances") -> None:
        self.stopped = self.stopped or other.stopped
        for suite, count in other.skipped.items():
            self.skipped[suite] = self.skipped.get(suite, 0) + count
        self.findings += [finding for finding in other.findings if finding not in self.findings]
        self.partial_reasons += other.partial_reasons
        self.notes += other.notes
        self.unused.add(other.unused)


@dataclass(slots=True)
class RunRecord:
    format: int
    run_id: str
    decision: Decision
    partial: bool
    # Why the decision is not a pass, and why the run is partial.
    reasons: list[str] = field(default_factory=list)
    partial_reasons: list[str] = field(default_factory=list)
    started: str = ""
    finished: str = ""
    stage: Literal["merge", "release"] = "merge"
    commit: str | None = None
    # Whether tracked files differed from the commit.
    dirty: bool | None = None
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
    # The riskiest first.
    diagnosis: list[FailureGroup] = field(default_factory=list)
    circumstances: Circumstances = field(default_factory=Circumstances)
    notes: list[str] = field(default_factory=list)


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
    model: str | None = None
    agent_version: str | None = None
    prompt_version: str | None = None
    # A shard's settings that take effect only in the merge.
    deferred: dict[str, Any] = field(default_factory=dict)
