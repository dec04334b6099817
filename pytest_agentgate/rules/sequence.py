"""Rules on the order of tool calls, and on their least number."""

from pytest_agentgate.common.text import counted
from pytest_agentgate.common.validation import Whole
from pytest_agentgate.model.run import Run, ToolCall
from pytest_agentgate.rules.base import builtin
from pytest_agentgate.rules.outcomes import Missing, NothingToCheck
from pytest_agentgate.rules.tool_names import calls_of
from pytest_agentgate.rules.tools import spelt
from pytest_agentgate.rules.values import Phrase


def precedes(one: ToolCall, other: ToolCall) -> bool:
    """Calls of one turn were made together, so neither saw the other's result."""
    together = one.turn is not None and one.turn == other.turn
    return not together and (one.step or 0) < (other.step or 0)


@builtin("tools", "tool_execution", tools=("first", "then"), forbids=True)
def tool_before(run: Run, first: Phrase, then: Phrase) -> None:
    """`then` is never called until `first` has been.

    Example: `rules.tool_before("verify_identity", "refund")`
    """
    later = next(iter(calls_of(run, then)), None)
    if later is None:
        raise NothingToCheck
    if not any(precedes(call, later) for call in calls_of(run, first)):
        raise Missing(f"a call of {first} before {then}", f"none before {spelt(later)}", later.step)


@builtin("tools", "tool_execution", tools=("tool",))
def min_tool_calls(run: Run, limit: Whole, *, tool: Phrase | None = None) -> None:
    """At least this many calls, of one tool or of all.

    Example: `rules.min_tool_calls(1, tool="search")`
    """
    count = len(calls_of(run, tool))
    if count < limit:
        expected = f"at least {counted(limit, f'{tool} call' if tool else 'tool call')}"
        raise Missing(expected, str(count), run.output_step)
