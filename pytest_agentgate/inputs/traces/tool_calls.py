"""The call and its result in a tool's span."""

import ast
import contextlib
from typing import Any

from pytest_agentgate.common.jsonio import plain, structured
from pytest_agentgate.inputs.traces.conventions import ADK, given, returned, tool_name
from pytest_agentgate.inputs.traces.encodings import event_messages
from pytest_agentgate.inputs.traces.spans import Span
from pytest_agentgate.inputs.transcripts.messages import is_message
from pytest_agentgate.inputs.transcripts.shapes import fields, first, items, word
from pytest_agentgate.inputs.transcripts.steps import new_call, settle
from pytest_agentgate.model.run import ToolCall


def execution(span: Span) -> ToolCall:
    """The call that a tool span records."""
    attributes = span["attributes"]
    id = word(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id")
    keys = ("gen_ai.tool.call.arguments", f"{ADK}tool_call_args", "tool_arguments")
    arguments = first(attributes, *keys, "gen_ai.tool.args", "tool_call.function.arguments")
    keys = ("gen_ai.tool.call.result", f"{ADK}tool_response", "tool_response")
    result = first(attributes, *keys)
    result = returned(span) if result is None else result
    if arguments is None and (arguments := given(span)) is not None:
        # A free-form input is the tool's one argument, not the agent's mistake.
        arguments = fields(_literal(arguments)) or (
            {"input": arguments} if arguments != "{}" else {}
        )
    if span["events"]:
        asked, answered = event_messages(span)
        if arguments is None and asked:
            arguments = first(asked[0], "parts", "content")
        if result is None and answered:
            blocks = first(answered[0], "parts", "content")
            result = "\n".join(word(fields(block), "text") for block in items(blocks)) or blocks
    call = new_call(tool_name(span), _unwrapped_arguments(arguments), id)
    result, failed = _unwrapped_result(result)
    settle(call, result, span["error"] or failed or attributes.get("gen_ai.tool.status") == "error")
    return call


def _literal(value: Any) -> Any:
    """Several instrumentations write Python's `str()` of a dict in place of JSON."""
    value = structured(value)
    if isinstance(value, str) and value.startswith("{'") and len(value) < 100_000:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError):
            return plain(ast.literal_eval(value))
    return value


def _unwrapped_arguments(arguments: Any) -> Any:
    """Decorators record the Python call, and LangChain callbacks their own parameters."""
    data = fields(_literal(arguments))
    if "input_str" in data:
        text = data["input_str"]
        return fields(data.get("inputs")) or fields(_literal(text)) or {"input": text}
    if isinstance(data.get("kwargs"), dict) and isinstance(data.get("args", []), list):
        positional = data.get("args") or []
        if len(positional) == 1 and isinstance(positional[0], dict):
            return positional[0] | data["kwargs"]
        return data["kwargs"] | ({"args": positional} if positional else {})
    return data or arguments


def _unwrapped_result(result: Any) -> tuple[Any, bool]:
    """The result inside a framework's own wrapper, and whether the wrapper says it failed."""
    data = fields(structured(result))
    if data.keys() == {"output", "kwargs"}:
        result = data["output"]
        data = fields(result)
    if "raw_output" in data and "tool_name" in data:
        return data["raw_output"], data.get("is_error") is True
    message = fields(first(data, "kwargs", "data")) or data
    if "tool_call_id" in message and is_message(data):
        return message.get("content"), message.get("status") == "error"
    return result, False
