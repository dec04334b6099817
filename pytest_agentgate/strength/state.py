"""A write that goes wrong leaves another state behind, which rules on `run.state` may notice."""

from typing import Any

from pytest_agentgate.model.run import ToolCall
from pytest_agentgate.strength.damage import Subject
from pytest_agentgate.strength.values import is_number, is_text, leaves, other_number, with_leaf


def state_after_damage(subject: Subject, call: ToolCall, *, is_foreign: bool = False) -> Any:
    """The state with one value changed; None, which makes its rules unknown, if none can be."""
    state = subject.run.state
    if state is None or subject.only_reads(call.name):
        return state
    values = [
        (path, leaf)
        for path, leaf in leaves(state)
        if isinstance(leaf, bool) or is_number(leaf) or is_text(leaf)
    ]
    # A foreign write may land anywhere. The case's own lands where its arguments point.
    if not is_foreign:
        arguments = {str(leaf) for _, leaf in leaves(call.args)}
        expected = {path for path, _ in leaves(subject.case.get("expected_state"))}
        touched = [each for each in values if arguments & set(map(str, (*each[0], each[1])))]
        values = touched or values
        values = [each for each in values if each[0] in expected] or values
    if not values:
        return None
    path, leaf = subject.random.choice(values)
    if isinstance(leaf, bool):
        return with_leaf(state, path, not leaf)
    return with_leaf(state, path, other_number(leaf) if is_number(leaf) else f"not {leaf}")
