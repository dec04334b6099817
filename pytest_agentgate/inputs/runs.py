"""Turns whatever an agent returned, or a dataset stored, into a `Run`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.traces import is_spans, trace_rows
from pytest_agentgate.inputs.transcripts.events import event_reader
from pytest_agentgate.inputs.transcripts.exchanges import read_response
from pytest_agentgate.inputs.transcripts.marks import call_of, marked_within
from pytest_agentgate.inputs.transcripts.messages import (
    is_conversation,
    is_message,
    is_reply,
    read_message,
)
from pytest_agentgate.inputs.transcripts.sdks import sdk_run
from pytest_agentgate.inputs.transcripts.shapes import (
    Fields,
    described,
    fields,
    first,
    is_model,
    items,
    word,
)
from pytest_agentgate.inputs.transcripts.tagged import call_mark
from pytest_agentgate.inputs.transcripts.transcript import LIST_THE_CALLS, Transcript
from pytest_agentgate.inputs.transcripts.written import (
    ANSWER_KEYS,
    add_evidence,
    documents_in,
    is_call,
    lists_documents,
    read_history,
    stored_run,
    written_call,
    written_run,
)
from pytest_agentgate.model.run import Run

_SDK_PACKAGES = ("openai", "anthropic", "langchain", "pydantic_ai", "litellm", "google")
# How the streams of Chat Completions, Responses and Anthropic begin.
_FIRST_CHUNKS = ("chat.completion.chunk", "response.created", "message_start")
_DEEPEST_MESSAGE = 4


def to_run(value: Any, *, transcript: bool = False) -> Run:
    """Text and data are the output itself; a transcript, an SDK's result or a trace is unpacked.

    With `transcript`, the value must be one of the latter, or the JSON text of one.
    """
    if isinstance(value, str) and not transcript:
        return _text_run(value)
    if isinstance(value, Run):
        return value
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    try:
        run = _unpacked(structured(value), transcript)
    except RecursionError:
        raise UsageError("the transcript is nested too deeply, or holds itself") from None
    if not transcript:
        return run or _data_run(_readable(value))
    if run is None or not (run.steps or run.unread or run.error):
        raise UsageError(
            f"found {described(structured(value))}, which is not a transcript; expected a list of "
            "messages, an SDK's result, spans, or an object with output and tool_calls"
        )
    return run


def _text_run(text: str) -> Run:
    """Text is the output just as the user would see it."""
    run = Run(text)
    if mark := call_mark(text):
        run.unread.append(f"a tool call is written as text ({mark[:40]!r}); {LIST_THE_CALLS}")
    return run


def _readable(value: Any) -> Any:
    """Every prohibition would hold for an output such as `<Response [200]>`."""
    is_data = (
        isinstance(value, int | float | Mapping | list | tuple | set | frozenset | None)
        or is_model(value)
        or hasattr(value, "tolist")
    )
    has_text = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
    if isinstance(value, BaseException) or not (is_data or has_text):
        raise UsageError(
            f"the output is of type {type(value).__name__}, whose content cannot be read; "
            "give text, a dict, a dataclass, a pydantic model or a Run"
        )
    return value


def _data_run(value: Any) -> Run:
    """Data of any shape, such as `(answer, messages)`, must not hide a call from the rules."""
    gathered = Transcript()
    messages = list(_messages_within(value, _DEEPEST_MESSAGE))
    for message in messages:
        read_message(gathered, message)
    steps = [step for step in gathered.steps if step.call]
    names = {step.call.name for step in steps if step.call}
    unread = gathered.run().unread if any(map(is_reply, messages)) else []
    calls = []
    for found in marked_within(structured(value), loosely=False):
        is_prose = isinstance(found, str) and not re.fullmatch(r"[\w.:/-]+", found)
        name = "" if is_prose else call_of(found)[0]
        if name and name not in names:
            calls.append(written_call(found))
        elif is_prose or not (name or names):
            unread.append(f"{described(found)} looks like a tool call; {LIST_THE_CALLS}")
    data = fields(value)
    add_evidence(steps, documents_in(data) if _has_answer(data) else [], calls)
    # A reply alone may be the last of many; with the question before it, it is a transcript.
    is_whole = any(map(is_reply, messages)) and gathered.run().input is not None
    return Run(
        value,
        steps,
        sees_documents=_has_answer(data) and lists_documents(data),
        sees_tools=is_whole,
        unread=dict.fromkeys(unread),
    )


def _has_answer(data: Fields) -> bool:
    return first(data, *ANSWER_KEYS) is not None


def _messages_within(value: Any, depth: int) -> Iterator[Any]:
    is_record = isinstance(value, Mapping) or is_model(value)
    if is_record and is_message(value):
        yield value
    elif depth:
        for part in fields(value).values() if is_record else items(value):
            if not isinstance(part, str | int | float):
                yield from _messages_within(part, depth - 1)


def _unpacked(value: Any, transcript: bool) -> Run | None:
    if is_spans(value):
        return _only_trace(value)
    if isinstance(value, list | tuple):
        return _listed(value, transcript)
    data = fields(value)
    if run := sdk_run(value, data):
        return run
    gathered = Transcript()
    if read_response(gathered, value):
        if not transcript and is_message(value) and not is_reply(value):
            return None
        # The calls that led to a reply are in earlier ones.
        run = gathered.run(sees_tools=False)
    else:
        run = stored_run(data) or written_run(value, data, transcript=transcript)
    if run and not transcript and _is_users_model(value):
        steps = [step for step in run.steps if step.number != run.output_step]
        return replace(run, output=value, steps=steps)
    return run


def _listed(values: Any, transcript: bool) -> Run | None:
    if values and _is_stream(values):
        raise UsageError("found the chunks of a stream; give the response that they add up to")
    gathered = Transcript()
    if event_reader(values) or is_conversation(values):
        read_history(gathered, values)
    elif not values or not all(read_response(gathered, value) for value in values):
        calls = items(values) if transcript and all(map(is_call, values)) else ()
        return Run(tool_calls=map(written_call, calls)) if calls else None
    elif not transcript and all(isinstance(value, tuple) for value in values):
        # ("user", "Ann") is a message to LangChain, and a table's row to anyone else.
        return None
    return gathered.run()


def _is_stream(values: Any) -> bool:
    if word(fields(values[0]), "object", "type") in _FIRST_CHUNKS:
        return True
    # Gemini's chunks look like whole replies. But each reply has an id of its own, and only one
    # that calls a tool is followed by another.
    chunks, start = [fields(value) for value in values[:2]], Transcript()
    if len(chunks) < 2 or "candidates" not in chunks[0] or not read_response(start, chunks[0]):
        return False
    ids = {word(chunk, "responseId", "response_id") for chunk in chunks}
    return len(ids) == 1 and not (start.finish_reason and start.calls_made)


def _only_trace(spans: Any) -> Run:
    rows = list(trace_rows([spans], needs_content=False))
    if len(rows) > 1:
        raise UsageError(
            f"found {len(rows)} traces where one run was expected; "
            "to make a case of each, give their file as the dataset"
        )
    run: Run = rows[0]["trajectory"]
    return run


def _is_users_model(value: Any) -> bool:
    return is_model(value) and not type(value).__module__.startswith(_SDK_PACKAGES)
