"""The run that a recorded row holds: its answer, its tool calls and its documents."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.check_fields import reads_as_expectation
from pytest_agentgate.inputs.fields import parse_number
from pytest_agentgate.inputs.mapping import FieldMap, Mapped
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.inputs.table_layout import name_key
from pytest_agentgate.inputs.transcripts.steps import document_step
from pytest_agentgate.inputs.transcripts.written import is_call
from pytest_agentgate.model.run import Run, Step

# The spellings that `to_run` knows. Any other list of calls is given to it as `tool_calls`.
_READ_AS = {
    "intermediatesteps": "intermediate_steps",
    "steps": "steps",
    "observations": "observations",
}
# How the names begin of the tools that were offered, and of the calls that would have been right.
_NOT_MADE = ("tools", "functions", "available", "offered", "reference", "gold", "target")


def recorded_run(
    fields: FieldMap, mapped: Mapped, data: Mapping[Any, Any], *, skipped: bool
) -> Run:
    values, shape = mapped.values, mapped.shape
    trajectory = structured(values.get("trajectory"))
    # A transcript with no messages adds nothing to an output.
    if trajectory is not None and trajectory not in ([], ""):
        run = to_run(trajectory, transcript=True)
        if "output" in values:
            run = replace(run, output=to_run(values["output"]).output)
    elif "output" in values:
        run = to_run(values["output"])
    elif skipped:
        return Run()
    else:
        run = _whole_row(fields, mapped, data)
    for key in shape.calls:
        run = _with_calls(run, key, structured(mapped.row.get(key)))
    if shape.documents:
        run = _with_documents(run, [mapped.row.get(key) for key in shape.documents])
    if shape.own and not (run.tool_calls or run.unread):
        run = _noting_other_calls(run, fields, mapped)
    if "latency" in values:
        run = replace(run, latency=parse_number(values["latency"], "latency"))
    if "tokens" in values:
        run = replace(run, tokens=round(parse_number(values["tokens"], "tokens")))
    return run


def _whole_row(fields: FieldMap, mapped: Mapped, data: Mapping[Any, Any]) -> Run:
    """A row with no stored answer may itself be one: an SDK's saved response."""
    name = "trajectory" if "trajectory" in fields.paths else "output"
    if name not in fields.paths and name not in mapped.row:
        with suppress(UsageError):
            return to_run(data, transcript=True)
    raise UsageError(
        f"the recorded row has no output or trajectory; {fields.remedy(name, mapped.row)}"
    )


def _with_calls(run: Run, key: str, listed: Any) -> Run:
    """A rule on tools must see the calls that a row lists beside its output."""
    name = _READ_AS.get(name_key(key), "tool_calls")
    if listed is None or listed == []:
        # An empty list says that no tool was called; null says nothing.
        return replace(run, sees_tools=True) if listed == [] and name == "tool_calls" else run
    entries = listed if isinstance(listed, list | tuple) else [listed]
    found = to_run({name: entries, "output": run.text})
    unread = found.unread
    # Under the other names, texts are somebody's reasoning, and a number is a count of steps.
    may_be_calls = name == "tool_calls" or any(isinstance(entry, Mapping) for entry in entries)
    if may_be_calls and not (found.tool_calls or unread or found.sees_tools):
        unread = [f"the row's {key!r} could not be read; write each call as {{name, args}}"]
    # The list may repeat the calls of the row's transcript, or add to them.
    known = [call.name for call in run.tool_calls]
    added = []
    for step in found.steps:
        if step.call and step.call.name in known:
            known.remove(step.call.name)
        elif step.call or step.kind == "context":
            added.append(step)
    return replace(
        _before_answer(run, added),
        unread=[*run.unread, *unread],
        sees_tools=run.sees_tools or found.sees_tools,
    )


def _with_documents(run: Run, held: list[Any]) -> Run:
    lists = [[value] if isinstance(value, str) else value for value in map(structured, held)]
    lists = [value for value in lists if isinstance(value, list | tuple)]
    if not lists:
        return run
    known = {step.content for step in run.steps if step.kind == "context"}
    steps = {step.content: step for each in lists for step in map(document_step, each)}
    added = [step for content, step in steps.items() if content and content not in known]
    return replace(_before_answer(run, added), sees_documents=True)


def _before_answer(run: Run, steps: list[Step]) -> Run:
    place = len(run.steps) - (bool(run.steps) and run.steps[-1].kind == "assistant")
    # Documents are no view of the tools, so what the run sees is carried over as it is.
    return replace(run, steps=[*run.steps[:place], *steps, *run.steps[place:]])


def _noting_other_calls(run: Run, fields: FieldMap, mapped: Mapped) -> Run:
    """Calls under a name of the user's own may be the agent's, or those that were expected."""
    for key, folded, _ in mapped.shape.own:
        value = mapped.row[key]
        value = structured(value) if type(value) is str else value
        if (
            type(value) is list
            and any(map(is_call, value))
            and not (
                reads_as_expectation(folded)
                or folded.startswith(_NOT_MADE)
                or fields.mentions(str(key))
            )
        ):
            remedy = f"if the agent made them, pass fields={{'tool_calls': {key!r}}}"
            note = f"the row's {key!r} lists calls; {remedy}, else fields={{{key!r}: None}}"
            run = replace(run, unread=[*run.unread, note])
    return run
