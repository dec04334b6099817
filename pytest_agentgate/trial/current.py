"""Finds the trial that the calling code works for. It needs only the standard library."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pytest_agentgate.model.run import ToolCall
    from pytest_agentgate.trial.trial import Trial


class Context(NamedTuple):
    trial: "Trial"
    # Whether the code is the agent's. Rules and judges work for a trial too, and are not observed.
    is_agent: bool = False
    # The tool call that is running, if any.
    within: "ToolCall | None" = None


context: ContextVar[Context | None] = ContextVar("agentgate_trial", default=None)
# The trials whose agents are running now.
observed: "set[Trial]" = set()


def current_trial() -> "Trial | None":
    found = context.get()
    return found.trial if found else None


@contextmanager
def entered(inner: Context) -> Iterator[None]:
    token = context.set(inner)
    try:
        yield
    finally:
        context.reset(token)
