"""Runs that people put together themselves, graph states, and the run record's own form."""

import dataclasses
import re
from collections import Counter
from typing import Any, get_args

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.inputs.transcripts.events import event_reader
from pytest_agentgate.inputs.transcripts.exchanges import offered_tools
from pytest_agentgate.inputs.transcripts.marks import call_of
from pytest_agentgate.inputs.transcripts.messages import is_conversation, read_messages
from pytest_agentgate.inputs.transcripts.parts import error_signal, read_content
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
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.inputs.transcripts.usage import token_count
from pytest_agentgate.model.run import ModelCall, Run, Step, StepKind, ToolCall

_RUN_KEYS = {field.name for field in dataclasses.fields(Run)}
_MODEL_CALL_KEYS = {field.name for field in dataclasses.fields(ModelCall)}
_MESSAGES = ("messages", "all_messages", "trajectory", "events")
_CALL_LISTS = (
    *("tool_calls", "toolCalls", "tools_called", "toolsCalled", "function_calls", "tool_uses"),
    "intermediate_steps",
)
# Under these names a list may be anything, so each of its items must look like a call.
_STEP_LISTS = ("trajectory", "steps", "actions")
_DOCUMENTS = (
    *("retrieval_context", "retrieved_contexts", "context", "contexts", "documents"),
    "source_documents",
)
_OUTPUTS = ("structured_response", "final_output", "output")
# In what an agent returns, each of these is the output only if there is no other data beside it.
_ANSWERS = ("answer", "response", "reply", "result", "text", "content")
ANSWER_KEYS = (*_OUTPUTS, *_ANSWERS)
# As in "refund(order=7)" or "find, refund". Names with spaces are real: "Web Search".
_MORE_THAN_A_NAME = re.compile(r"""[(\[{"',;=\n，；、]|: """)
_ABOUT = {
    *("output", "input", "latency", "tokens", "model", "error", "usage", "system", "tools", "id"),
    *("toolResults", *_MESSAGES, *_CALL_LISTS, "steps", *_DOCUMENTS),
}


def stored_run(data: Fields) -> Run | None:
    """A `Run` as `cases.jsonl` holds it."""
    steps = data.get("steps")
    if not isinstance(steps, list) or not data.keys() <= _RUN_KEYS:
        return None
    if not all(fields(step).get("kind") in get_args(StepKind) for step in steps):
        return None
    if not steps and "output" not in data:
        return None
    # Format 1 did not say. A run that is only its answer came from a bare text.
    sees_tools = not steps or any(fields(step)["kind"] != "assistant" for step in steps)
    calls = [
        ModelCall(**{key: call[key] for key in call.keys() & _MODEL_CALL_KEYS})
        for call in map(fields, items(data.get("model_calls")))
    ]
    run = Run(
        data.get("output"),
        map(_stored_step, map(fields, steps)),
        error=word(data, "error") or None,
        model_calls=calls,
        sees_tools=data.get("sees_tools", sees_tools) is True,
        sees_documents=data.get("sees_documents") is True,
        unread=map(as_text, items(data.get("unread"))),
        offered_tools=map(as_text, items(data.get("offered_tools"))),
        cost=amount(data.get("cost")),
        latency_overlap=amount(data.get("latency_overlap")) or 0.0,
        first_token_latency=amount(data.get("first_token_latency")),
        first_difference=word(data, "first_difference") or None,
    )
    return _with_facts(run, data)


def _stored_step(data: Fields) -> Step:
    step = Step(data["kind"], as_text(data.get("text")), agent=word(data, "agent") or None)
    step.meta = fields(data.get("meta")) or None
    if stored := fields(data.get("call")):
        step.call = _requested(stored)
        step.call.result = stored.get("result")
        step.call.error = as_text(stored.get("error")) or None
        step.call.invalid_args = word(stored, "invalid_args") or step.call.invalid_args
        step.call.unreachable = stored.get("unreachable") is True
        step.call.executed = stored.get("executed") is not False
    return step


def written_run(value: Any, data: Fields, *, transcript: bool) -> Run | None:
    """An object that holds messages or tool calls, beside an output or other data."""
    place = next((key for key in _MESSAGES if _is_history(data.get(key))), None)
    messages = data[place] if place else None
    calls = listed_calls(data)
    if messages is None and calls is None:
        return None
    gathered = Transcript()
    read_content(gathered, "system", data.get("system"))
    gathered.offer(offered_tools(data))
    read_history(gathered, messages or ())
    results = {call_of(result)[2]: fields(result) for result in items(data.get("toolResults"))}
    calls = [
        results.get(call_of(call)[2] or "?", {}) | call if isinstance(call, dict) else call
        for call in calls or ()
    ]
    made = [*map(written_call, calls)]
    add_evidence(gathered.steps, documents_in(data), made)
    gathered.tool_names.update(call.name for call in made)
    for call in calls:
        if isinstance(call, str) and _MORE_THAN_A_NAME.search(call):
            gathered.miss(f"{described(call)} is listed as a call, but is not a tool's name")
    gathered.check(data, but=(place or "", "input", "system", *ANSWER_KEYS, *_DOCUMENTS))

    own = data.keys() - _ABOUT
    output = first(data, *_OUTPUTS)
    if output is None and (gathered.output is None if transcript else len(own) == 1):
        output = first(data, *_ANSWERS)
    # A stored row is never its own output: it may hold the expected answer.
    if output is None and own and not transcript and "output" not in data:
        is_graph_state = any(fields(m).keys() & {"additional_kwargs", "lc"} for m in messages or ())
        if gathered.output is None or not is_graph_state:
            output = value
    if output is None and gathered.output is None and data.get("error"):
        gathered.error = as_text(data["error"])
    run = gathered.run(output)
    run.sees_documents = run.sees_documents or lists_documents(data)
    return _with_facts(run, data)


def read_history(transcript: Transcript, values: Any) -> None:
    """Add a list of messages, or of a runtime's events."""
    if reader := event_reader(values):
        reader(transcript, [fields(value) for value in values])
    else:
        read_messages(transcript, values)


def _is_history(value: Any) -> bool:
    return is_conversation(value) or event_reader(items(value)) is not None


def documents_in(data: Fields) -> list[Step]:
    """The retrieved documents that an object lists, or holds as one text."""
    found = next((data[key] for key in _DOCUMENTS if _has_documents(data.get(key))), None)
    return [
        document_step(document) for document in items(structured(found)) or filter(None, [found])
    ]


def lists_documents(data: Fields) -> bool:
    """An empty list says that nothing was retrieved."""
    return any(isinstance(data.get(key), list | tuple) for key in _DOCUMENTS)


def _has_documents(value: Any) -> bool:
    value = structured(value) if isinstance(value, str) and value.startswith("[") else value
    return bool(value.strip() if isinstance(value, str) else items(value))


def add_evidence(steps: list[Step], documents: list[Step], calls: list[ToolCall]) -> None:
    """Put before the answer the documents and calls that the steps do not show yet."""
    texts = {step.text for step in steps if step.kind == "context"}
    added = [step for step in documents if step.text not in texts]
    # The list of calls may repeat those in the messages, or add to them.
    shown = Counter(step.call.name for step in steps if step.call)
    for call in calls:
        shown[call.name] -= 1
        if shown[call.name] < 0:
            added.append(Step("tool", call=call))
    answered = bool(steps) and steps[-1].kind == "assistant"
    place = len(steps) - answered
    steps[place:place] = added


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
    result, error = first(data, "result", "output", "response", "observation"), error_signal(data)
    settle(call, result, error)
    # In a provider's own form, a call is only what the model asked for.
    is_request = "function" in data or "toolCallId" in data
    if data.get("executed") is False or (is_request and result is None and not error):
        call.executed = False
    return call


def _requested(value: Any) -> ToolCall:
    turn = fields(value).get("turn")
    return new_call(*call_of(value), turn if type(turn) is int else None)


def listed_calls(data: Fields) -> list[Any] | None:
    """The calls that an object lists. None if it has no such list, which differs from []."""
    found = None
    for key in _CALL_LISTS:
        calls = structured(data.get(key))
        if isinstance(calls, list | tuple):
            named = any(call_of(call)[0] or len(items(call)) == 2 for call in calls)
            # Under this name, a list of texts is somebody's reasoning.
            if key == "intermediate_steps" and any(isinstance(call, str) for call in calls):
                continue
            if named or "output" in data or not calls:
                found = found or list(calls)
    for key in _STEP_LISTS:
        steps = items(structured(data.get(key)))
        if steps and "output" in data and all(map(is_call, steps)):
            found = found or list(steps)
    if found is None and data.get("tool_calls", ()) is None and "output" in data:
        return []
    return found


def _with_facts(run: Run, data: Fields) -> Run:
    tokens = amount(data.get("tokens"))
    run.tokens = token_count(data.get("usage")) or run.tokens if tokens is None else int(tokens)
    run.latency = amount(data.get("latency"))
    run.model = word(data, "model") or run.model
    if data.get("input") is not None:
        run.input = data["input"]
    return run
