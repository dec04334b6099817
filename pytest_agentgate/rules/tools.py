"""Rules on which tools were called, and how that went."""

from typing import Any

from pytest_agentgate.common.jsonio import dumps, plain
from pytest_agentgate.common.text import clip, counted, listed
from pytest_agentgate.common.validation import Whole
from pytest_agentgate.inputs.identity import canonical
from pytest_agentgate.model.run import Run, ToolCall
from pytest_agentgate.rules.base import Broken, builtin
from pytest_agentgate.rules.outcomes import Missing
from pytest_agentgate.rules.targets import same
from pytest_agentgate.rules.tool_names import calls_of, is_named
from pytest_agentgate.rules.values import Phrase, Phrases


def spelt(call: ToolCall) -> str:
    return f"{call.name}({clip(dumps(call.args), 160)})"


@builtin("tools", "tool_execution", tools=("name",))
def tool_called(
    run: Run, name: Phrases, *, args: dict[str, Any] | None = None, times: Whole | None = None
) -> None:
    """Each tool was called, with at least these arguments; exactly `times` times if given.

    Example: `rules.tool_called("refund", args={"amount": 20}, times=1)`
    """
    for wanted in name:
        named = calls_of(run, wanted)
        fitting = [c for c in named if not args or same(plain(c.args), plain(args), partial=True)]
        if len(fitting) == times or (times is None and fitting):
            continue
        expected = f"{'a call' if times is None else counted(times, 'call')} of {wanted}"
        shown = [spelt(call) for call in named] or [call.name for call in run.tool_calls]
        failure = Missing if times is None or len(fitting) < times else Broken
        raise failure(
            f"{expected} with {dumps(args)}" if args else expected,
            listed(shown, 10) or "no tool call",
            named[-1].step if named else run.output_step,
        )


@builtin("tools", "tool_execution", tools=("name",), forbids=True)
def tool_not_called(run: Run, name: Phrases) -> None:
    """None of these tools was called.

    Example: `rules.tool_not_called("delete_account", "send_email")`
    """
    for call in run.tool_calls:
        if any(is_named(call.name, forbidden) for forbidden in name):
            raise Broken(f"no call of {call.name}", spelt(call), call.step)


@builtin("tools", "tool_execution", tools=("tool",), forbids=True)
def max_tool_calls(run: Run, limit: Whole, *, tool: Phrase | None = None) -> None:
    """At most this many calls, of one tool or of all.

    Example: `rules.max_tool_calls(6)`
    """
    calls = calls_of(run, tool)
    if len(calls) > limit:
        expected = f"at most {counted(limit, f'{tool} call' if tool else 'tool call')}"
        first = calls[limit]
        raise Broken(expected, f"{len(calls)}, the first too many being {first.name}", first.step)


@builtin("tools", "tool_execution", locates=True)
def no_tool_errors(run: Run) -> None:
    """No tool call failed.

    Example: `rules.no_tool_errors()`
    """
    for call in run.tool_calls:
        if call.error:
            raise Broken(f"{call.name} to succeed", str(call.error), call.step)


@builtin("reasoning", "tool_execution", forbids=True)
def no_repeated_calls(run: Run) -> None:
    """No tool was called twice with the same arguments, anywhere in the run.

    Example: `rules.no_repeated_calls()`
    """
    # Calls are grouped first, so that a long run is not compared pair by pair.
    groups: dict[str, list[ToolCall]] = {}
    for call in run.tool_calls:
        args = plain(call.args)
        group = groups.setdefault(canonical([call.name, args, call.invalid_args]), [])
        if first := next((other for other in group if same(plain(other.args), args)), None):
            raise Broken("no repeated call", f"{spelt(call)}, as in step {first.step}", call.step)
        group.append(call)


@builtin("tools", "format", locates=True, forbids=True)
def valid_tool_arguments(run: Run) -> None:
    """Applied to every run: a call that no tool could read is the agent's failure."""
    for call in run.tool_calls:
        if call.invalid_args is not None:
            expected = f"valid JSON as the arguments of {call.name}"
            raise Broken(expected, repr(call.invalid_args), call.step)
