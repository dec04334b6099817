"""Turns whatever an agent returned, or a dataset stored, into a `Run`."""

from collections.abc import Iterator, Mapping
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.traces import is_spans, trace_rows
from pytest_agentgate.inputs.transcripts.messages import (
    is_conversation,
    is_message,
    is_reply,
    read_message,
    read_messages,
)
from pytest_agentgate.inputs.transcripts.sdks import read_response, sdk_run
from pytest_agentgate.inputs.transcripts.shapes import described, fields, is_model, items, word
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.inputs.transcripts.written import (
    is_call,
    stored_run,
    written_call,
    written_run,
)
from pytest_agentgate.model.run import Run, Step

_SDK_PACKAGES = ("openai", "anthropic", "langchain", "pydantic_ai", "litellm", "google")
# How the streams of Chat Completions, Responses and Anthropic begin.
_FIRST_CHUNKS = ("chat.completion.chunk", "response.created", "message_start")
_DEEPEST_MESSAGE = 4


def to_run(value: Any, *, transcript: bool = False) -> Run:
    """Text and data are the output itself; a transcript, an SDK's result or a trace is unpacked.

    With `transcript`, the value must be one of the latter, or the JSON text of one.
    """
    if isinstance(value, str) and not transcript:
        return Run(value)
    if isinstance(value, Run):
        return value
    if isinstance(value, bytes):
        value = value.decode(errors="replace")
    try:
        run = _unpacked(structured(value), transcript)
    except RecursionError:
        raise UsageError("the transcript is nested too deeply, or holds itself") from None
    if not transcript:
        return run or Run(_readable(value), _calls_within(value))
    if run is None or not run.steps:
        raise UsageError(
            f"found {described(structured(value))}, which is not a transcript; expected a list of "
            "messages, an SDK's result, spans, or an object with output and tool_calls"
        )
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


def _calls_within(value: Any) -> list[Step]:
    """Data of any shape, such as `(answer, messages)`, must not hide a call from the rules."""
    gathered = Transcript()
    for message in _messages_within(value, _DEEPEST_MESSAGE):
        read_message(gathered, message)
    return [step for step in gathered.steps if step.call]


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
        run = gathered.run()
    else:
        run = stored_run(data) or written_run(value, data, transcript=transcript)
    if run and not transcript and _is_users_model(value):
        steps = [step for step in run.steps if step.number != run.output_step]
        return Run(value, steps, input=run.input, tokens=run.tokens, model=run.model)
    return run


def _listed(values: Any, transcript: bool) -> Run | None:
    if values and word(fields(values[0]), "object", "type") in _FIRST_CHUNKS:
        raise UsageError("found the chunks of a stream; give the response that they add up to")
    gathered = Transcript()
    if is_conversation(values):
        read_messages(gathered, values)
    elif not values or not all(read_response(gathered, value) for value in values):
        calls = items(values) if transcript and all(map(is_call, values)) else ()
        return Run(tool_calls=map(written_call, calls)) if calls else None
    elif not transcript and all(isinstance(value, tuple) for value in values):
        # ("user", "Ann") is a message to LangChain, and a table's row to anyone else.
        return None
    return gathered.run()


def _only_trace(spans: Any) -> Run:
    rows = list(trace_rows([spans]))
    if len(rows) > 1:
        raise UsageError(
            f"found {len(rows)} traces where one run was expected; "
            "to make a case of each, give their file as the dataset"
        )
    run: Run = rows[0]["trajectory"]
    return run


def _is_users_model(value: Any) -> bool:
    return is_model(value) and not type(value).__module__.startswith(_SDK_PACKAGES)
