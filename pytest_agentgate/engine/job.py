"""The work on one case."""

from dataclasses import dataclass, field
from typing import Any

from pytest_agentgate.agents.base import Agent
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.question import ConnectedJudge
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.strength.tester import Uncaught
from pytest_agentgate.suite.suite import Suite
from pytest_agentgate.trial.own_thread import Place
from pytest_agentgate.trial.trial import Trial


@dataclass(slots=True, eq=False)
class Job:
    suite: Suite
    case: Case
    agent: Agent | None = None
    judge: ConnectedJudge | None = None
    # The numbers of the fresh trials that confirmation asks for; None for the suite's own.
    numbers: range | None = None
    place: Place = field(default_factory=Place)
    # Whether its trials run one at a time, with no other case beside them.
    alone: bool = False
    # Whether its log records are held back for its own report.
    holds_logs: bool = False
    # Those that have been started.
    trials: list[Trial] = field(default_factory=list)
    # By trial: the damaged runs that are left for the test's body to catch.
    uncaught: dict[int, list[Uncaught]] = field(default_factory=dict)
    # Whether a result that holds its cost has been handed on.
    is_accounted: bool = False

    @property
    def usage(self) -> Usage:
        total = Usage()
        for trial in self.trials:
            total.add(trial.usage)
        return total

    @property
    def recording(self) -> dict[str, Any]:
        return {key: entry for trial in self.trials for key, entry in trial.recording.items()}
