"""The work on one case."""

from dataclasses import dataclass, field
from typing import Any

from pytest_agentgate.agents.base import Agent
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.question import ConnectedJudge
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.suite.suite import Suite
from pytest_agentgate.trial.trial import Trial


@dataclass(slots=True, eq=False)
class Job:
    suite: Suite
    case: Case
    agent: Agent | None = None
    judge: ConnectedJudge | None = None
    # One trial at a time, for an agent that a function-scoped fixture holds.
    serial: bool = False
    # Whether its log records are held back for its own report.
    holds_logs: bool = False
    # Those that have been started.
    trials: list[Trial] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        total = Usage()
        for trial in self.trials:
            total.add(trial.usage)
        return total

    @property
    def recording(self) -> dict[str, Any]:
        return {key: entry for trial in self.trials for key, entry in trial.recording.items()}
