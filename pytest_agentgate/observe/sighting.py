"""A step as one view saw it, and how to tell that two views saw the same call."""

import itertools
from dataclasses import dataclass, field
from typing import Literal

from pytest_agentgate.model.run import Step

# The model asked for it, `@tool` or `retrieved` reported it, or an MCP client sent it.
View = Literal["model", "code", "mcp"]
# Orders events across threads, where a clock could give two of them the same time.
# It counts in twos, which leaves room for what came just before an event.
tick = itertools.count(2, 2).__next__
_NAME_SEPARATORS = "_./:-"


@dataclass(slots=True, eq=False)
class Sighting:
    step: Step
    views: set[View]
    began: int = field(default_factory=tick)
    # When the call's result was seen.
    ended: int | None = None


def same_tool(one: str, other: str) -> bool:
    """Frameworks offer an MCP tool to the model with its server's name before it."""
    short, long = sorted((one, other), key=len)
    return long == short or (long.endswith(short) and long[-len(short) - 1] in _NAME_SEPARATORS)
