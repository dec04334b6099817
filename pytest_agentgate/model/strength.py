"""How much of the damage done to passing runs a suite caught."""

from dataclasses import dataclass, field
from typing import Literal

DamageKind = Literal[
    "other_answer",
    "changed_number",
    "negation",
    "personal_data",
    "dropped_call",
    "repeated_call",
    "foreign_call",
    "wrong_argument",
    "ignored_error",
]


@dataclass(slots=True)
class DamageResult:
    kind: DamageKind
    # "unknown" where the damaged run neither passed nor failed: it was in doubt, or in error.
    status: Literal["caught", "survived", "unknown"]
    # What was done to the run, and a check that would catch it, as a row would write it.
    change: str = ""
    remedy: str = ""
    # Why it is unknown.
    reason: str = ""
    # Whether the judge graded it below the undamaged run; None if no judge graded it.
    judge_noticed: bool | None = None


@dataclass(slots=True)
class RunStrength:
    """Of one trial. Only a run that passed has damage."""

    damage: list[DamageResult] = field(default_factory=list)
    # Whether the test has a body that could not be run on the damaged runs.
    body_left_out: bool = False
    # Whether the judge's budget left out some kinds of damage.
    sampled: bool = False


@dataclass(slots=True)
class Survivor:
    suite: str
    id: str
    change: str
    remedy: str


@dataclass(slots=True)
class KindStrength:
    # The share caught, of the damage that was caught or survived. None if there was none.
    score: float | None = None
    caught: int = 0
    survived: int = 0
    unknown: int = 0
    # How much of it the judge graded, and how much of that no lower than the undamaged run.
    judged: int = 0
    judge_missed: int = 0
    example: Survivor | None = None
    judge_example: Survivor | None = None


@dataclass(slots=True)
class Strength:
    """Of one suite, or of all those that were measured."""

    score: float | None = None
    caught: int = 0
    survived: int = 0
    unknown: int = 0
    # Why the first of the unknown ones is.
    unknown_reason: str = ""
    # The passing runs that were damaged, and those that were graded with strength switched off.
    runs: int = 0
    unmeasured_runs: int = 0
    kinds: dict[DamageKind, KindStrength] = field(default_factory=dict)
    # Offered to the agent in some run, and called in none.
    unused_tools: list[str] = field(default_factory=list)
    body_left_out: bool = False
    sampled: bool = False
