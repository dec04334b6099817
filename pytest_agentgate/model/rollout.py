"""What `canary.json` and `converge.json` hold. Data only, so reports can import it cheaply."""

from dataclasses import dataclass, field
from typing import Literal

FORMAT = 1

CanaryDecision = Literal["ramp", "hold", "rollback", "environment"]
Design = Literal["split", "paired", "summary"]
Step = Literal["volume", "consistency", "stability", "combination"]


@dataclass(slots=True)
class Interval:
    """None where the data can't give the figure."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(slots=True)
class Lift(Interval):
    """A bucket minus control, per row, in the metric's unit."""

    standard_error: float | None = None
    # The same as a share of control's level.
    relative: Interval = field(default_factory=Interval)


@dataclass(slots=True)
class Level:
    """A bucket's absolute level, which says nothing of the strategy by itself."""

    mean: float | None
    units: int


@dataclass(slots=True)
class DayResult:
    day: str
    # Of all days so far, for "treatment" and, where there is one, "stability".
    lifts: dict[str, Lift]
    # Each bucket's mean on this day alone; up to this day for a cumulative summary.
    levels: dict[str, float | None]


@dataclass(slots=True)
class EventResult:
    """Days that were set apart, and the lift on them alone."""

    name: str
    days: list[str]
    lift: Lift


@dataclass(slots=True)
class CanaryCheck:
    """One guardrail or health check. `ok` is None where the data can't tell."""

    name: str
    ok: bool | None
    message: str
    value: float | None = None
    limit: float | None = None


@dataclass(slots=True)
class Breaker:
    tripped: bool = False
    day: str | None = None
    reasons: list[str] = field(default_factory=list)
    rollback_command: Literal["not_run", "started", "succeeded", "failed"] = "not_run"


@dataclass(slots=True)
class RampPosition:
    # Counted from 1.
    stage: int
    stages: int
    # The treatment's share of traffic while it was measured, and what to set it to now.
    share: float
    next_share: float


@dataclass(slots=True)
class CanaryResult:
    format: int
    decision: CanaryDecision
    lift: Lift
    reasons: list[str]
    metric: str
    better: Literal["higher", "lower"]
    source: str
    design: Design
    # The last day in the file.
    day: str
    levels: dict[str, Level] = field(default_factory=dict)
    stability_lift: Lift | None = None
    days: list[DayResult] = field(default_factory=list)
    guardrails: list[CanaryCheck] = field(default_factory=list)
    health: list[CanaryCheck] = field(default_factory=list)
    events: list[EventResult] = field(default_factory=list)
    # Items that fell in every bucket.
    fallen_items: list[str] = field(default_factory=list)
    breaker: Breaker = field(default_factory=Breaker)
    ramp: RampPosition | None = None
    # What was left out of the data, and why.
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class ItemOutcome:
    item: str
    kept: bool
    reason: str


@dataclass(slots=True)
class FunnelStep:
    step: Step
    entered: int
    # How many it kept.
    count: int
    items: list[ItemOutcome]


@dataclass(slots=True)
class ItemScore:
    """Lifts are shares of the item's control level; positive is better."""

    item: str
    lift: float | None
    shrunk_lift: float
    # The posterior probability that the item truly gains.
    confidence: float
    # The standard deviation of the daily lift, and its change per day.
    volatility: float
    trend: float
    score: float


@dataclass(slots=True)
class ConvergeResult:
    format: int
    clean_set: list[str]
    funnel: list[FunnelStep]
    metric: str
    source: str
    min_lift: float
    # The Clean Set's combined relative lift by day.
    combined: dict[str, float | None] = field(default_factory=dict)
    # Of the items that reached the stability step, best first.
    scores: list[ItemScore] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
