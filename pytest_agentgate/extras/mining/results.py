"""What one run of mining found. It is printed by `--json` and kept as that run's snapshot."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_agentgate.extras.mining.candidates import Source
from pytest_agentgate.extras.mining.differences import FeatureDifference
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.model.vocabulary import Layer

FORMAT = 1
Status = Literal["active", "degraded", "removed", "recovered"]


@dataclass(slots=True)
class MinedRule:
    text: str
    # The share of resamples that picked it or a variant, and that picked this very rule.
    frequency: float
    exact_frequency: float
    # How often each side breaks it.
    chosen_violation_rate: float
    rejected_violation_rate: float
    # Pairs in which the rejected side breaks it more, and in which the chosen side does.
    wins: int
    losses: int
    source: Source
    rule: Any
    layer: Layer | None
    merged: list[str]
    position_consistency: float | None = None
    # A stable rule has the first two, and any other the third.
    weight: int | None = None
    status: Status | None = None
    why_not: str | None = None


@dataclass(slots=True)
class Remembered:
    identity: str
    text: str
    rule: Any
    layer: Layer | None
    subject: str
    handicap: float
    status: Status
    # The version in which it took this status, and the pairs that it was last tried on.
    since: int
    tried_on: str


@dataclass(slots=True)
class HoldOut:
    """Shares of the comparisons, two for each pair. A pair with no verdict counts as wrong."""

    accuracy: float
    # Wilson's 95% interval, with the input as the unit.
    low: float
    high: float
    # With ties as wrong, which is how `min_accuracy` counts.
    strict_accuracy: float
    ties: float
    errors: int


@dataclass(slots=True)
class Greedy:
    """What picking by training accuracy would have claimed, and what it is worth."""

    rules: list[str]
    train_accuracy: float
    cv_accuracy: float


@dataclass(slots=True, kw_only=True)
class Mined:
    format: int = FORMAT
    version: int
    stable_rules: list[MinedRule]
    train_accuracy: float
    cv_accuracy: float
    holdout_accuracy: float
    fold_accuracies: list[float]
    p_value: float
    greedy: Greedy
    unstable_rules: list[MinedRule]
    # The user's own rules that were not stable, and why.
    own_rules_left_out: dict[str, str]
    candidates: dict[str, int]
    pairs: dict[str, int]
    statistics: list[FeatureDifference]
    # None where there was no rubric to test.
    holdout: HoldOut | None = None
    # By the id of each bad case: the code-scored criteria that it misses; None if they don't fit.
    bad_cases: dict[str, list[str] | None] = field(default_factory=dict)
    rubric: dict[str, Any] | None = None
    rubric_file: str | None = None
    memory: list[Remembered] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    notes: list[str] = field(default_factory=list)
