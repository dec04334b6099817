"""What a run records of its comparison with a baseline."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from pytest_agentgate.model.metrics import Effort, Estimate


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
    # How many fresh trials of each case the p-value rests on. `change` rests on none.
    fresh_trials: int = 0
    against: Literal["latest", "accepted"] = "latest"


@dataclass(slots=True)
class CaseChange:
    suite: str
    id: str
    summary: str = ""


@dataclass(slots=True)
class Retried:
    """A case that got worse, and what its fresh trials showed."""

    suite: str
    id: str
    finding: Literal["confirmed", "flaky", "unsettled"]
    # Passes and trials.
    before: tuple[int, int]
    fresh: tuple[int, int]
    summary: str = ""
    # Where model replies are reused: how its first new request differed from the stored one.
    first_difference: str | None = None


LossKind = Literal[
    "deleted_suite",
    "skipped_suite",
    "deleted_case",
    "excused_case",
    "edited_cases",
    "selection",
    "rule",
    "threshold",
    "standard",
    "missing_baseline",
]


@dataclass(slots=True)
class Loss:
    """Something that the baseline checked, and that this run does not."""

    suite: str
    kind: LossKind
    # The case, the rule or the new value: exactly what an acceptance of it covers.
    subject: str
    text: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        return self.suite, self.kind, self.subject


@dataclass(slots=True)
class Level:
    """A case's results, one for each trial."""

    passed: list[int]
    scores: list[float] = field(default_factory=list)


@dataclass(slots=True)
class EffortChange:
    suite: str
    before: Effort
    after: Effort


@dataclass(slots=True)
class Regression:
    """The comparison with a baseline."""

    IDENTIFIERS: ClassVar = ("confirmed", "flaky", "levels")

    baseline_runs: list[str]
    # Of its oldest suite, where that is known.
    baseline_age_days: int | None = None
    # The suites that now do clearly better, so that a fall back to the baseline would pass.
    outgrown: list[str] = field(default_factory=list)
    # The baseline's suites that this run never saw, unless that was accepted.
    not_collected: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    # The least fall in pass rate that the first pass alone would catch four times in five.
    detectable_drop: float | None = None
    newly_failing: list[CaseChange] = field(default_factory=list)
    newly_fixed: list[CaseChange] = field(default_factory=list)
    new: list[CaseChange] = field(default_factory=list)
    removed: list[CaseChange] = field(default_factory=list)
    edited: list[CaseChange] = field(default_factory=list)
    # The ids of the cases that are shown to have regressed, and of those that passed on a retry.
    confirmed: list[str] = field(default_factory=list)
    flaky: list[str] = field(default_factory=list)
    retried: list[Retried] = field(default_factory=list)
    fresh_trials: int = 0
    # How many cases got the baseline's own model replies, and were left out of the tests.
    unreached: int = 0
    efforts: list[EffortChange] = field(default_factory=list)
    # In words: the coverage that was lost, and the changes that had been accepted.
    callouts: list[str] = field(default_factory=list)
    accepted: list[str] = field(default_factory=list)
    # What `agentgate accept` would record: the losses, and results by suite and case.
    losses: list[Loss] = field(default_factory=list)
    levels: dict[str, dict[str, Level]] = field(default_factory=dict)
