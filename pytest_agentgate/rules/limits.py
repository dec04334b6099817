"""Rules on what a run may cost. Where a run lacks the figure, grading makes the rule unknown."""

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.validation import Amount, Whole
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Broken, builtin
from pytest_agentgate.rules.outcomes import CannotTell, NothingToCheck
from pytest_agentgate.rules.targets import FieldPath, targets


@builtin("tools", "tool_execution", forbids=True)
def max_latency(run: Run, seconds: Amount) -> None:
    """The agent answered within this many seconds.

    Example: `rules.max_latency(2.5)`
    """
    if run.latency is None:
        raise NothingToCheck
    if run.latency - run.latency_overlap <= seconds < run.latency:
        raise CannotTell(
            f"it took {run.latency:.3f} s, part of which other cases may have blocked the event "
            "loop; use --gate-agent-concurrency 1, or move blocking calls to a thread"
        )
    if not run.latency <= seconds:
        raise Broken(f"at most {seconds:g} s", f"{run.latency:.3f} s")


@builtin("tools", "tool_execution", forbids=True)
def max_tokens(run: Run, limit: Whole) -> None:
    """The agent used at most this many tokens.

    Example: `rules.max_tokens(4000)`
    """
    if run.tokens is None:
        raise NothingToCheck
    if run.tokens > limit:
        raise Broken(f"at most {limit:,} tokens", f"{run.tokens:,}")


@builtin("prompt", "format", forbids=True)
def max_length(
    run: Run, characters: Whole, *, field: FieldPath = None, tool: str | None = None
) -> None:
    """The text has at most this many characters.

    Example: `rules.max_length(160, field="text", tool="send_sms")`
    """
    for label, value, step in targets(run, field, tool):
        if (length := len(as_text(value))) > characters:
            raise Broken(f"at most {characters:,} characters in {label}", f"{length:,}", step)


@builtin("tools", "tool_execution", forbids=True)
def max_cost(run: Run, amount: Amount) -> None:
    """The agent's own model calls cost at most this much, at the `prices` that are set.

    Example: `rules.max_cost(0.05)`
    """
    if run.cost is None:
        raise NothingToCheck
    if run.cost > amount:
        raise Broken(f"a cost of at most {amount:g}", f"{run.cost:g}")
