"""The part of a conversation that a turn's own rules look at."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run


@dataclass(frozen=True, slots=True)
class CheckedTurn:
    # All that the script has the user say, up to and including this turn.
    said: tuple[str, ...]
    # The turn's own fields, such as `expected`.
    fields: Mapping[str, Any]

    def case(self, whole: Case) -> Case:
        return replace(
            whole,
            input=self.said[-1],
            expected=self.fields.get("expected", whole.expected),
            row={**whole.row, **self.fields},
        )

    def run(self, whole: Run) -> Run | None:
        """The steps from this turn's message to the next one. None if it is not in the run."""
        users = [i for i, step in enumerate(whole.steps) if step.kind == "user" and not step.agent]
        remaining, start = iter(users), None
        for text in self.said:
            start = next((i for i in remaining if whole.steps[i].text.strip() == text), None)
        if start is None:
            return None
        end = next(remaining, None)
        part = copy.copy(whole)
        part.steps = whole.steps[start + 1 : end]
        replies = [s.text for s in part.steps if s.kind == "assistant" and not s.agent]
        if end is not None or not replies:
            part.output = replies[-1] if replies else None
        # These are known for the whole conversation only.
        if len(users) > 1:
            part.latency = part.tokens = part.cost = None
        if end is not None:
            part.state = None
        return part
