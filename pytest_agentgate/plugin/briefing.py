"""What the deciding process and those that run the items tell each other, as plain JSON."""

from dataclasses import dataclass, field
from typing import Any

from pytest_agentgate.model.record import CaseRecord, RunPlan, SuitePlan
from pytest_agentgate.store.tape import Tape
from pytest_agentgate.suite.scope import Scope

# The name of the entry in xdist's `workerinput` and `workeroutput`, and on a test report.
KEY = "agentgate"


@dataclass(slots=True)
class Briefing:
    """All that a runner needs of the decider's files, so that it needs no shared disk."""

    settings: dict[str, Any] = field(default_factory=dict)
    lane: int = 0
    lanes: int = 1
    # Whether this process runs every `lanes`-th item, and so can know what comes next.
    fixed_lane: bool = True
    # The content digest of each case in the baseline, by suite and id.
    held: dict[str, dict[str, str]] = field(default_factory=dict)
    tape: Tape | None = None
    scope: Scope | None = None
    # Of a run that is being resumed.
    earlier: RunPlan | None = None
    kept: list[CaseRecord] = field(default_factory=list)


@dataclass(slots=True)
class Collected:
    suites: list[SuitePlan]
    # (node id, suite, case id) of each selected case, in order.
    items: list[tuple[str, str, str]]

    @property
    def selected(self) -> dict[str, list[str]]:
        ids: dict[str, list[str]] = {}
        for _, suite, case_id in self.items:
            ids.setdefault(suite, []).append(case_id)
        return ids


@dataclass(slots=True)
class Result:
    """Rides on an item's teardown report. It has no case if the item was skipped."""

    suite: str
    case: CaseRecord | None = None
    tape: dict[str, Any] = field(default_factory=dict)
    # Why the whole run must stop.
    stop: str | None = None
