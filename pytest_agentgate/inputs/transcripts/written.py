"""Runs that people put together themselves, graph states, and the run record's own form."""

import dataclasses
from collections import Counter
from typing import Any, get_args

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.inputs.transcripts.messages import is_conversation, read_messages
from pytest_agentgate.inputs.transcripts.parts import call_of, error_signal
from pytest_agentgate.inputs.transcripts.shapes import (
    Fields,
    amount,
    described,
    fields,
    first,
    items,
    word,
)
from pytest_agentgate.inputs.transcripts.steps import document_step, new_call, settle
from pytest_agentgate.inputs.transcripts.transcript import Transcript, token_count
from pytest_agentgate.model.run import Run, Step, StepKind, ToolCall

_RUN_KEYS = {field.name for field in dataclasses.fields(Run)}
_MESSAGES = ("messages", "all_messages", "trajectory")
_CALLS = ("tool_calls", "intermediate_steps", "trajectory", "steps")
_DOCUMENTS = ("context", "contexts", "documents", "retrieval_context", "source_documents")
_OUTPUTS = ("structured_response", "final_output", "output")
# In what an agent returns, each of these is the output only if there is no other data beside it.
_ANSWERS = ("answer", "response", "reply", "result", "text", "content")
_ABOUT = {*_RUN_KEYS, *_MESSAGES, *_CALLS, *_DOCUMENTS, "usage", "system", "tools", "id"}


def stored_run(data: Fields) -> Run | None:
    """A `Run` as `cases.jsonl` holds it."""
    steps = data.get("steps")
    if not isinstance(steps, list) or not data.keys() <= _RUN_KEYS:
        return None
    if not all(fields(step).get("kind") in get_args(StepKind) for step in steps):
        return None
    if not steps and "output" not in data:
        return None
    error = word(data, "error") or None
    run = Run(data.get("output"), map(_stored_step, map(fields, steps)), error=error)
    return _with_facts(run, data)


def _stored_step(data: Fields) -> Step:
    step = Step(data["kind"], as_text(data.get("text")), agent=word(data, "agent") or None)
    step.meta = fields(data.get("meta")) or None
    if stored := fields(data.get("call")):
        step.call = _requested(stored)
        step.call.result = stored.get("result")
        step.call.error = as_text(stored.get("error")) or None
        step.call.invalid_args = word(stored, "invalid_args") or step.call.invalid_args
    return step


def written_run(value: Any, data: Fields, *, transcript: bool) -> Run | None:
    """An object that holds messages or tool calls, beside an output or other data."""
    messages = next((data[key] for key in _MESSAGES if is_conversation(data.get(key))), None)
    calls = _calls(data)
    if messages is None and calls is None:
        return None
    gathered = Transcript()
    gathered.say("system", word(data, "system"))
    read_messages(gathered, messages or ())
    documents = first(data, *_DOCUMENTS)
    before = [document_step(document) for document in items(documents)]
    # The list of calls may repeat those in the messages, or add to them.
    in_messages = Counter(step.call.name for step in gathered.steps if step.call)
    for call in map(written_call, calls or ()):
        in_messages[call.name] -= 1
        if in_messages[call.name] < 0:
            before.append(Step("tool", call=call))
    answered = bool(gathered.steps) and gathered.steps[-1].kind == "assistant"
    place = len(gathered.steps) - answered
    gathered.steps[place:place] = before

    own = data.keys() - _ABOUT
    output = first(data, *_OUTPUTS)
    if output is None and (gathered.output is None if transcript else len(own) == 1):
        output = first(data, *_ANSWERS)
    # A stored row is never its own output: it may hold the expected answer.
    if output is None and own and not transcript and "output" not in data:
        is_graph_state = any(fields(m).keys() & {"additional_kwargs", "lc"} for m in messages or ())
        if gathered.output is None or not is_graph_state:
            output = value
    return _with_facts(gathered.run(output), data)


def is_call(value: Any) -> bool:
    name, arguments, _ = call_of(value)
    return bool(name) and arguments is not None


def written_call(value: Any) -> ToolCall:
    # LangChain's intermediate steps are pairs of an action and its observation.
    if len(items(value)) == 2:
        action = fields(value[0])
        value = {**(fields(action.get("kwargs")) or action), "result": value[1]}
        if isinstance(value.get("tool_input"), str):
            value["tool_input"] = {"input": value["tool_input"]}
    if not call_of(value)[0]:
        raise UsageError(f"a tool call is {described(value)}; give it a name and args")
    data = fields(value)
    call = _requested(value)
    settle(call, first(data, "result", "output", "response", "observation"), error_signal(data))
    return call


def _requested(value: Any) -> ToolCall:
    turn = fields(value).get("turn")
    return new_call(*call_of(value), turn if type(turn) is int else None)


def _calls(data: Fields) -> list[Any] | None:
    for key in ("tool_calls", "intermediate_steps"):
        calls = structured(data.get(key))
        if isinstance(calls, list | tuple):
            named = any(call_of(call)[0] or len(items(call)) == 2 for call in calls)
            # Under the other name, a list of texts is somebody's reasoning.
            if key == "intermediate_steps" and any(isinstance(call, str) for call in calls):
                continue
            if named or "output" in data or not calls:
                return list(calls)
    if data.get("tool_calls", ()) is None and "output" in data:
        return []
    steps = items(first(data, "trajectory", "steps"))
    if steps and "output" in data and all(map(is_call, steps)):
        return list(steps)
    return None


def _with_facts(run: Run, data: Fields) -> Run:
    tokens = amount(data.get("tokens"))
    run.tokens = token_count(data.get("usage")) or run.tokens if tokens is None else int(tokens)
    run.latency = amount(data.get("latency"))
    run.model = word(data, "model") or run.model
    if data.get("input") is not None:
        run.input = data["input"]
    return run
