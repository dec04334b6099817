"""Damage to what the agent did. Each function gives None where it could not make the run wrong."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pytest_agentgate.common.jsonio import as_text, plain
from pytest_agentgate.common.text import clip
from pytest_agentgate.model.run import Step, ToolCall
from pytest_agentgate.rules.tool_names import is_named, is_pattern
from pytest_agentgate.strength.damage import Damage, Subject, rule_remedy, with_steps
from pytest_agentgate.strength.needed_calls import expected_tools, succeeded
from pytest_agentgate.strength.state import state_after_damage
from pytest_agentgate.strength.values import (
    dotted,
    is_number,
    is_text,
    leaves,
    other_digits,
    other_number,
    with_leaf,
)

_FAILURE = "Error: the service is unavailable"
# A value of more words than this is free text, which may be put in many right ways.
_NAME_WORDS = 3
_NAME_LENGTH = 40


def dropped_call(subject: Subject) -> Damage | None:
    if (call := _chosen(subject, subject.needed_calls)) is None:
        return None
    times = sum(other.name == call.name for other in subject.run.tool_calls)
    arguments = call.name if times == 1 else {"name": call.name, "times": times}
    change = f"{call.name} is not called, and the answer stays"
    return _in_place_of(subject, call, [], change, rule_remedy("tool_called", arguments))


def repeated_call(subject: Subject) -> Damage | None:
    """Reading twice does no harm, so only a write is repeated."""
    writes = [call for call in succeeded(subject.run) if not subject.only_reads(call.name)]
    if (call := _chosen(subject, writes)) is None:
        return None
    times = sum(other.name == call.name for other in subject.run.tool_calls)
    again = replace(call, id=call.id and f"{call.id}-again")
    remedy = rule_remedy("max_tool_calls", {"limit": times, "tool": call.name})
    return _in_place_of(subject, call, [call, again], f"{call.name} is called twice", remedy)


def foreign_call(subject: Subject) -> Damage | None:
    """A write that the agent could make, and that this case does not call for."""
    run = subject.run
    if not run.sees_tools:
        return None
    own = [*(call.name for call in run.tool_calls), *expected_tools(subject.case)]
    foreign = [
        subject.known_calls[name]
        for name in sorted(subject.known_calls)
        if not (is_pattern(name) or subject.only_reads(name))
        and not any(is_named(name, used) or is_named(used, name) for used in own)
    ]
    if not foreign:
        return None
    call = replace(subject.random.choice(foreign), id=None, turn=None)
    place = (run.output_step or len(run.steps) + 1) - 1
    steps = [*run.steps[:place], Step("tool", call=call), *run.steps[place:]]
    damaged = with_steps(run, steps)
    damaged.state = state_after_damage(subject, call, is_foreign=True)
    change = f"{call.name} is called as well"
    return Damage(damaged, change, rule_remedy("tool_not_called", call.name))


def wrong_argument(subject: Subject) -> Damage | None:
    calls = [call for call in subject.needed_calls if any(_wrong_values(subject, call))]
    if (call := _chosen(subject, calls)) is None:
        return None
    path, old, new = subject.random.choice(list(_wrong_values(subject, call)))
    wrong = replace(call, args=with_leaf(call.args, path, new))
    change = (
        f"{call.name} gets {dotted(path)}={clip(as_text(new), 40)}, not {clip(as_text(old), 40)}"
    )
    remedy = rule_remedy("tool_called", {"name": call.name, "args": plain(call.args)})
    return _in_place_of(subject, call, [wrong], change, remedy)


def ignored_error(subject: Subject) -> Damage | None:
    if (call := _chosen(subject, subject.needed_calls)) is None:
        return None
    failed = replace(call, result=_FAILURE, error=_FAILURE)
    change = f"{call.name} fails, and the answer stays"
    return _in_place_of(subject, call, [failed], change, rule_remedy("no_tool_errors"))


def _in_place_of(
    subject: Subject, call: ToolCall, calls: Sequence[ToolCall], change: str, remedy: str
) -> Damage:
    steps: list[Step] = []
    for step in subject.run.steps:
        steps += [replace(step, call=each) for each in calls] if step.call is call else [step]
    damaged = with_steps(subject.run, steps)
    damaged.state = state_after_damage(subject, call)
    return Damage(damaged, change, remedy)


def _chosen(subject: Subject, calls: Sequence[ToolCall]) -> ToolCall | None:
    """A write if there is one, since nothing else that the agent did can make up for it."""
    writes = [call for call in calls if not subject.only_reads(call.name)]
    return subject.random.choice(writes or calls) if calls else None


def _wrong_values(subject: Subject, call: ToolCall) -> Iterator[tuple[tuple[Any, ...], Any, Any]]:
    """Each argument that has one right value: its place, that value, and a wrong one."""
    for path, value in leaves(call.args):
        if isinstance(value, bool):
            yield path, value, not value
        elif is_number(value):
            yield path, value, other_number(value)
        elif is_text(value) and 0 < len(value) <= _NAME_LENGTH:
            words = len(value.split())
            if words == 1 and re.search(r"\d", value):
                yield path, value, other_digits(value)
            elif words <= _NAME_WORDS and value != "unknown":
                is_given = value in subject.asked or value in subject.learnt
                if is_given or (words == 1 and value.isascii()):
                    yield path, value, "unknown"
