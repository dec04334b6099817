"""What the gate could not see, read or run, gathered over a run's cases."""

from dataclasses import dataclass, field

from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.model.record import CaseRecord, RunRecord


@dataclass
class BlindSpot:
    title: str
    # Of the first case, where the cases differ in it.
    message: str
    # Each one's suite and id.
    cases: list[tuple[str, str]] = field(default_factory=list)


class BlindSpots:
    def __init__(self, record: RunRecord | None) -> None:
        self._record = record
        self._of_cases: dict[str, BlindSpot] = {}

    def add(self, case: CaseRecord) -> bool:
        """Returns whether the gate missed anything of this case."""
        found: dict[str, str] = {}
        for trial in case.trials:
            for rule in trial.rules:
                if rule.status == "unknown":
                    found.setdefault(f"{rule.name} is unknown", rule.message)
            if run := trial.run:
                if run.unread:
                    found.setdefault("part of the run could not be read", run.unread[0])
                if asked := [call.name for call in run.tool_calls if not call.executed]:
                    message = f"the model asked for {listed(asked)}, which may or may not have run"
                    found.setdefault("a tool's result was never seen", message)
        for title, message in found.items():
            spot = self._of_cases.setdefault(title, BlindSpot(title, message))
            spot.cases.append((case.suite, case.id))
        return bool(found)

    def all(self) -> list[BlindSpot]:
        spots = sorted(self._of_cases.values(), key=lambda spot: -len(spot.cases))
        if not self._record:
            return spots
        events = self._record.circumstances
        for suite in self._record.suites:
            if idle := suite.never_applied:
                message = f"no case of {suite.name} gave {listed(idle, 10)} anything to check"
                spots.append(BlindSpot("never applied", message))
            if skipped := events.skipped.get(suite.name):
                spots.append(BlindSpot("skipped", f"{counted(skipped, 'case')} of {suite.name}"))
        if events.skipped_files:
            spots.append(BlindSpot("skipped", listed(events.skipped_files, 10)))
        if events.stopped:
            spots.append(BlindSpot("the run stopped early", events.stopped))
        return spots
