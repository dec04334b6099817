"""What the process that decides and those that run cases tell each other.

Under xdist they travel as JSON, so that a worker needs no shared disk.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_agentgate.model.plan import RunPlan
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.store.recording import Recording
from pytest_agentgate.suite.scope import Scope

Stage = Literal["final", "unfinished", "fresh"]


@dataclass(slots=True)
class Assignment:
    """A process's share of the run, and all that it needs of the deciding process's files."""

    settings: dict[str, Any] = field(default_factory=dict)
    lane: int = 0
    lanes: int = 1
    # Whether this process runs every `lanes`-th item, and so can know what comes next.
    fixed_lane: bool = True
    # The content digest of each case in the baseline, by suite and id.
    held: dict[str, dict[str, str]] = field(default_factory=dict)
    recording: Recording | None = None
    scope: Scope | None = None
    # A digest of the state of the code.
    code: str | None = None
    # Of a run that is being resumed: its plan, and the results that stand.
    earlier: RunPlan | None = None
    kept: list[CaseRecord] = field(default_factory=list)
    # Those that were graded, and whose tests' bodies never ran.
    unfinished: list[CaseRecord] = field(default_factory=list)
    # Whether cases may be asked for again once all have run.
    confirms: bool = False


@dataclass(frozen=True, slots=True)
class FreshTrials:
    """A request to run one case again, after the first pass over all cases."""

    suite: str
    case: str
    # The number of the first of them, so that no two trials of a case share one.
    first: int
    count: int


@dataclass(slots=True)
class CaseResult:
    suite: str
    # None if the case was skipped as it ran.
    case: CaseRecord | None = None
    recording: dict[str, Any] = field(default_factory=dict)
    # Why the whole run must stop.
    stop: str | None = None
    # "unfinished": the trials are graded, and the test's body has yet to run.
    # "fresh": it holds the trials that a `FreshTrials` asked for.
    stage: Stage = "final"
