"""The rollout plan: how to read the export, the limits, the ramp schedule and the way back."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from pytest_agentgate.common.command_line import split_command
from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.validation import Count, OneOrMany, Positive, Share, Spec
from pytest_agentgate.inputs.files import read_document

Bucket = Literal["control", "treatment", "stability"]
BUCKETS: tuple[Bucket, ...] = ("control", "treatment", "stability")
MOMENTS = ("count", "mean", "variance")
_ROLES = (
    *("day", "bucket", "item", "traffic", *MOMENTS),
    *(f"{bucket}.{moment}" for bucket in BUCKETS for moment in MOMENTS),
)
Rate = Annotated[float, Field(gt=0, lt=0.5)]


class Budget(Spec):
    """What the treatment bucket may spend."""

    column: str
    total: Positive | None = None
    daily: Positive | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.total is None and self.daily is None:
            raise ValueError("give `total`, `daily` or both")
        return self


class Risk(Spec):
    """Bounds on the treatment's level of a column, or of a ratio such as `refunds/orders`."""

    metric: str
    max: float | None = None
    min: float | None = None
    # As a share of control's level.
    max_increase: Annotated[float, Field(ge=0)] | None = None

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.max is None and self.min is None and self.max_increase is None:
            raise ValueError("give `max`, `min` or `max_increase`")
        return self


class Limits(Spec):
    budget: Budget | None = None
    traffic: Annotated[float, Field(gt=0, le=1)] | None = None
    risks: list[Risk] = Field(default_factory=list)
    tool_error_rate: Risk | None = None


class Rollback(Spec):
    # Run without a shell, in the plan's folder.
    command: Annotated[list[str], Field(min_length=1)]
    timeout: Positive = 300

    @field_validator("command", mode="before")
    @classmethod
    def _words(cls, value: Any) -> Any:
        return split_command(value) if isinstance(value, str) else value


class Convergence(Spec):
    min_days: Annotated[int, Field(ge=3)] = 5
    # A column such as `orders`, by default the metric, and control's least daily mean of it.
    volume: str | None = None
    min_volume: Annotated[float, Field(ge=0)] = 0
    min_streak: Count = 3
    min_good_days: Share = 0.6
    # As a share of control's level: for each item, and for the Clean Set on every day.
    min_lift: Annotated[float, Field(gt=-1)] = 0
    false_discovery_rate: Rate = 0.05


class Pairing(Spec):
    strategy: OneOrMany[str] = Field(default_factory=list)
    input: OneOrMany[str] = Field(default_factory=list)
    match: OneOrMany[str] = Field(default_factory=list)
    score: str | None = None
    min_days: Annotated[int, Field(ge=3)] = 5
    false_discovery_rate: Rate = 0.05


class Plan(Spec):
    metric: str | None = None
    better: Literal["higher", "lower"] = "higher"
    # Names for ratios, such as {"roi": "gmv/spend"}.
    ratios: dict[str, str] = Field(default_factory=dict)
    columns: dict[str, str] = Field(default_factory=dict)
    # Each bucket's label in the export. One that is named here must be in the data.
    buckets: dict[Bucket, str] = Field(default_factory=dict)
    where: dict[str, str] = Field(default_factory=dict)
    since: str | None = None
    until: str | None = None
    day_format: str | None = None
    decimal: Literal[".", ","] | None = None
    summary: Literal["daily", "independent", "cumulative"] | None = None
    design: Literal["split", "paired"] | None = None
    split: dict[Bucket, Positive] = Field(default_factory=dict)
    # What an item-day with no row means. None has it worked out from the data.
    absent: Literal["zero", "missing"] | None = None
    # Days to set apart, by name: one day, or "FIRST..LAST".
    events: dict[str, Annotated[str, BeforeValidator(str)]] = Field(default_factory=dict)
    # The Clean Set that `converge` wrote. Only its items are judged.
    items: Path | None = None

    alpha: Annotated[float, Field(ge=1e-6, le=0.2)] = 0.05
    min_days: Count = 3
    min_lift: float = 0
    # The treatment's share of traffic at each stage.
    ramp: list[Annotated[float, Field(gt=0, le=1)]] = Field(default_factory=list)
    limits: Limits = Field(default_factory=Limits)
    # For each of the strategy's parameters, how far its distribution may move.
    drift: dict[str, Share] = Field(default_factory=dict)
    rollback: Rollback | None = None

    converge: Convergence = Field(default_factory=Convergence)
    pairs: Pairing = Field(default_factory=Pairing)

    @field_validator("since", "until", mode="before")
    @classmethod
    def _day_as_text(cls, value: Any) -> Any:
        return None if value is None else str(value)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        for role in self.columns:
            if role not in _ROLES:
                raise ValueError(f"columns: unknown name {role!r}; {suggestion(role, _ROLES)}")
        if len({label.casefold() for label in self.buckets.values()}) < len(self.buckets):
            raise ValueError("buckets: two have the same label; give each its own")
        if self.split and not {"control", "treatment"} <= self.split.keys():
            raise ValueError("split: give the shares of both control and treatment")
        if self.split and self.ramp:
            raise ValueError("`ramp` already gives the treatment's share; remove `split`")
        if any(before >= after for before, after in pairwise(self.ramp)):
            raise ValueError("ramp: each stage's share must be above the one before")
        if self.ramp and self.limits.traffic and self.ramp[-1] > self.limits.traffic:
            raise ValueError("ramp: the last stage is above limits.traffic; change one of them")
        return self

    @property
    def sign(self) -> int:
        """What turns a lift into a gain."""
        return 1 if self.better == "higher" else -1

    def objective(self) -> str:
        if not self.metric:
            raise UsageError("no metric is named; pass --metric NAME or put `metric` in the plan")
        return self.metric

    def changed(self, **changes: Any) -> "Plan":
        """With the options that were given laid over it."""
        data = self.model_dump()
        for key, value in changes.items():
            if isinstance(value, dict):
                data[key] |= {name: v for name, v in value.items() if v is not None}
            elif value is not None:
                data[key] = value
        return Plan.parse(data, "options")


def load_plan(path: Path) -> Plan:
    plan = Plan.parse(read_document(path), str(path))
    return plan.changed(items=path.parent / plan.items) if plan.items else plan
