"""The run that a recorded row holds: its answer, its tool calls and its documents."""

import ast
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.check_fields import reads_as_expectation
from pytest_agentgate.inputs.fields import parse_number
from pytest_agentgate.inputs.mapping import FieldMap, Mapped
from pytest_agentgate.inputs.refusals import mapping_advice, other_format
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.inputs.table_layout import name_key
from pytest_agentgate.inputs.transcripts.marks import call_of, marked_within, name_in
from pytest_agentgate.inputs.transcripts.messages import is_conversation
from pytest_agentgate.inputs.transcripts.shapes import fields as fields_of
from pytest_agentgate.inputs.transcripts.steps import document_step
from pytest_agentgate.inputs.transcripts.written import is_call, listed_calls, written_call
from pytest_agentgate.model.run import Run, Step

# The spellings that `to_run` knows. Any other list of calls is given to it as `tool_calls`.
_READ_AS = {
    "intermediatesteps": "intermediate_steps",
    "steps": "steps",
    "observations": "observations",
}
# How the names begin of the tools that were offered, and of the calls that would have been right.
_NOT_MADE = ("tools", "functions", "available", "offered", "reference", "gold", "target")
_BETWEEN_NAMES = re.compile(r"\s*(?:[,;|，；、\n→]|->|>)\s*")
_NAME = re.compile(r"[\w.:/ -]+")


def recorded_run(
    fields: FieldMap, mapped: Mapped, data: Mapping[Any, Any], *, skipped: bool
) -> Run:
    values, shape = mapped.values, mapped.shape
    trajectory = structured(values.get("trajectory"))
    # A transcript with no messages adds nothing to an output.
    if trajectory is not None and trajectory not in ([], ""):
        run = to_run(trajectory, transcript=True)
        if "output" in values:
            run = _with_output(run, to_run(values["output"]), trajectory)
    elif "output" in values:
        run = to_run(values["output"])
    elif skipped:
        return Run()
    else:
        run = _whole_row(fields, mapped, data)
    for key in shape.calls:
        run = _with_calls(run, key, _cell_calls(mapped.row.get(key)))
    if shape.documents:
        run = _with_documents(run, [mapped.row.get(key) for key in shape.documents])
    if shape.own and not run.unread:
        run = _noting_other_calls(run, fields, mapped)
    if "latency" in values or "tokens" in values or "agent_cost" in values:
        run = _with_figures(run, values)
    return run


def _with_output(run: Run, answer: Run, trajectory: Any) -> Run:
    """The output may be a whole response, with calls and an ending that the transcript lacks."""
    is_prompt = (
        all(step.kind in ("system", "user") for step in run.steps)
        and not isinstance(trajectory, Run)
        and listed_calls(fields_of(trajectory)) is None
    )
    known = {(call.name, call.id) for call in run.tool_calls}
    added = [s for s in answer.steps if s.call and (s.call.name, s.call.id) not in known]
    # An output that writes a call as text may repeat one that the transcript gave.
    is_repeat = isinstance(answer.output, str) and any(name in answer.output for name, _ in known)
    return replace(
        run,
        output=answer.output,
        steps=[*run.steps, *added],
        error=run.error or answer.error,
        unread=run.unread if is_repeat else [*run.unread, *answer.unread],
        # What the agent was asked shows nothing of what it did.
        sees_tools=answer.sees_tools or (run.sees_tools and not is_prompt),
    )


def _with_figures(run: Run, values: Mapping[str, Any]) -> Run:
    # The row may hold the user's own Run.
    run = copy(run)
    if "latency" in values:
        run.latency = parse_number(values["latency"], "latency")
    if "tokens" in values:
        run.tokens = round(parse_number(values["tokens"], "tokens"))
    if "agent_cost" in values:
        run.cost = parse_number(values["agent_cost"], "agent_cost")
    return run


def _whole_row(fields: FieldMap, mapped: Mapped, data: Mapping[Any, Any]) -> Run:
    """A row with no stored answer may itself be one: an SDK's saved response."""
    name = "trajectory" if "trajectory" in fields.paths else "output"
    remedy = None
    if name not in fields.paths and name not in mapped.row:
        with suppress(UsageError):
            return to_run(data, transcript=True)
        remedy = other_format(data) or mapping_advice(data)
    remedy = remedy or fields.remedy(name, mapped.row)
    raise UsageError(f"the recorded row has no output or trajectory; {remedy}")


def _cell_calls(value: Any) -> Any:
    """A cell lists calls in JSON, as pandas prints a list, or as names with separators."""
    value = structured(value)
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return ast.literal_eval(value.strip())
    names = [name for name in _BETWEEN_NAMES.split(value.strip()) if name]
    if name_key(value) in ("none", "无"):
        return []
    if not any(map(str.isalnum, value)) or value.strip().lower() == "n/a":
        return None
    # "Web Search" is one tool, and "find_order refund" is two.
    names = [part for name in names for part in (name.split() if "_" in name else [name])]
    return names if all(map(_NAME.fullmatch, names)) else value


def _with_calls(run: Run, key: str, listed: Any) -> Run:
    """A rule on tools must see the calls that a row lists beside its output."""
    name = _READ_AS.get(name_key(key), "tool_calls")
    if listed is None or listed == []:
        # An empty list says that no tool was called; null says nothing.
        return replace(run, sees_tools=True) if listed == [] and name == "tool_calls" else run
    entries = listed if isinstance(listed, list | tuple) else [listed]
    if name == "tool_calls" and all(type(e) is dict and call_of(e)[0] for e in entries):
        steps = [Step("tool", call=written_call(entry)) for entry in entries]
        return _with_steps(run, steps, sees_tools=True, unread=[])
    found = to_run({name: entries, "output": run.text})
    unread = found.unread
    # Under the other names, texts are somebody's reasoning, and a number is a count of steps.
    may_be_calls = name == "tool_calls" or any(isinstance(entry, Mapping) for entry in entries)
    if may_be_calls and not (found.tool_calls or unread or found.sees_tools):
        unread = [f"the row's {key!r} could not be read; write each call as {{name, args}}"]
    return _with_steps(run, found.steps, sees_tools=found.sees_tools, unread=unread)


def _with_steps(run: Run, steps: list[Step], *, sees_tools: bool, unread: list[str]) -> Run:
    """A list may repeat the calls of the row's transcript, or add to them."""
    known = Counter([call.name for call in run.tool_calls])
    added = []
    for step in steps:
        if step.call and known[step.call.name]:
            known[step.call.name] -= 1
        elif step.call or step.kind == "context":
            added.append(step)
    return replace(
        run,
        steps=_before_answer(run, added),
        unread=[*run.unread, *unread],
        sees_tools=run.sees_tools or sees_tools,
    )


def _with_documents(run: Run, held: list[Any]) -> Run:
    lists = [[value] if isinstance(value, str) else value for value in map(structured, held)]
    lists = [value for value in lists if isinstance(value, list | tuple)]
    if not lists:
        return run
    known = {step.content for step in run.steps if step.kind == "context"}
    steps = {step.content: step for each in lists for step in map(document_step, each)}
    added = [step for content, step in steps.items() if content and content not in known]
    return replace(run, steps=_before_answer(run, added), sees_documents=True)


def _before_answer(run: Run, steps: list[Step]) -> list[Step]:
    place = len(run.steps) - (bool(run.steps) and run.steps[-1].kind == "assistant")
    return [*run.steps[:place], *steps, *run.steps[place:]]


def _noting_other_calls(run: Run, fields: FieldMap, mapped: Mapped) -> Run:
    """Calls under a name of the user's own may be the agent's, or those that were expected."""
    for key, folded, _ in mapped.shape.own:
        value = mapped.row[key]
        if type(value) is str and ("[" in value or "{" in value):
            value = structured(value)
        if type(value) is not list and type(value) is not dict:
            continue
        if (
            reads_as_expectation(folded)
            or folded.startswith(_NOT_MADE)
            or fields.mentions(str(key))
        ):
            continue
        known = {call.name for call in run.tool_calls}
        field: str | None
        if type(value) is list and not known and any(map(is_call, value)):
            verb, field = "lists", "tool_calls"
        elif {name_in(found) for found in marked_within(value, loosely=False)} - known - {""}:
            verb, field = "holds", _field_for(value)
        else:
            continue
        remedy = f"if the agent made them, pass fields={{{field!r}: {key!r}}}"
        if not field:
            remedy = "if the agent made them, map their list to `tool_calls` in fields"
        note = f"the row's {key!r} {verb} calls; {remedy}, else fields={{{key!r}: None}}"
        run = replace(run, unread=[*run.unread, note])
    return run


def _field_for(value: Any) -> str | None:
    """The standard field under which the calls in `value` would be read."""
    if is_conversation(value):
        return "trajectory"
    with suppress(UsageError):
        run = to_run(value, transcript=True)
        if run.tool_calls:
            return "output" if run.input is None and run.model_calls else "trajectory"
    return None
