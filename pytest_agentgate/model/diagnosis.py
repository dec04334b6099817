"""What a run records of why its cases failed."""

from dataclasses import dataclass, field

from pytest_agentgate.model.regression import CaseChange
from pytest_agentgate.model.vocabulary import Cause


@dataclass(slots=True)
class FailureGroup:
    """Cases that did not pass for one and the same cause."""

    cause: Cause
    # The rule, criterion or fault that they share.
    title: str
    owner: str | None
    # A remedy for this very failure, or the project's own for its cause. It may be empty.
    action: str
    # The command that shows whether a fix worked.
    command: str
    # The sum of the cases' weights: doubled for a hard failure, and again for a safety case.
    risk: float
    count: int
    # The first 10,000 of them.
    cases: list[CaseChange]
    # The other checks that these cases broke.
    explains: list[str] = field(default_factory=list)
