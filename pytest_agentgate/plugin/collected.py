"""What pytest collected, as the process that decides needs it."""

from dataclasses import dataclass

from pytest_agentgate.model.plan import SuitePlan

# The name of the gate's entry in what xdist gives a worker.
KEY = "agentgate"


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
