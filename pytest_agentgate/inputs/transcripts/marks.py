"""The marks by which a tool call is known, even in a format that no reader knows.

Each reader hands over what it did not use. Whatever bears these marks there makes the run unknown.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.transcripts.shapes import Fields, bare, fields, first, is_model, word

CALL_ID = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
TOOL_NAME = ("name", "tool_name", "toolName", "tool", "function_name")
ARGUMENTS = (
    *("arguments", "args", "input", "parameters", "tool_input", "server_tool_call", "params"),
    *("input_parameters", "inputParameters", "tool_kwargs", "tool_args", "kwargs", "action_input"),
)

_CALL_WORDS = re.compile(
    r"(tool|function)s?(call|called|use|used|invocation|execution|request)s?$|(called|used)tools$"
)
# What should happen, what could, and how often it did are not what happened.
_NOT_EVENTS = re.compile(r"expect|reference|gold|groundtruth|allowed|available|forbidden|mock")
_DEFINITIONS = {"tools", "functions", "toolconfig", "toolchoice", "functiondeclarations"}
_DEEPEST = 8


def names_calls(key: Any) -> bool:
    """Whether a key or a type is named like `tool_calls`, `functionCall` or `agent.tool_use`."""
    name = bare(key)
    return bool(_CALL_WORDS.search(name)) and not _NOT_EVENTS.search(name)


def is_marked(data: Fields) -> bool:
    """Whether an object says in so many words that it is a tool call."""
    if first(data, "tool_call_id", "tool_use_id", "toolCallId", "toolUseId") is not None:
        return True
    # OpenAI's harmony format addresses a message to the tool.
    if word(data, "recipient").startswith("functions."):
        return True
    kind = word(data, "type", "kind", "block_type", "part_kind", "event")
    if names_calls(kind) or (kind.startswith("tool-") and "input" in data):
        return True
    return bool(word(data, "tool", "tool_name", "toolName")) and first(data, *ARGUMENTS) is not None


def resembles_call(data: Fields) -> bool:
    """Looser than `is_marked`: enough inside a transcript, but not in the user's own data."""
    if is_marked(data) or word(data, "tool_name", "toolName", "call_id"):
        return True
    if "description" in data:
        # A tool's definition.
        return False
    if word(data, "type", "run_type").lower() in ("tool", "function") or "arguments" in data:
        return True
    if "id" in data and isinstance(data.get("input"), dict):
        return True
    return bool(word(data, *TOOL_NAME)) and first(data, *ARGUMENTS) is not None


def marked_within(value: Any, *, loosely: bool, depth: int = _DEEPEST) -> Iterator[Any]:
    """Each thing in `value` that bears the marks of a call."""
    if not depth:
        return
    if isinstance(value, list | tuple):
        for item in value:
            if not isinstance(item, str | int | float):
                yield from marked_within(item, loosely=loosely, depth=depth - 1)
    elif isinstance(value, Mapping) or is_model(value):
        data = fields(value)
        if resembles_call(data) if loosely else is_marked(data):
            yield data
            return
        for key, inner in data.items():
            if inner is None or isinstance(inner, int | float):
                continue
            if names_calls(key):
                yield from _entries(structured(inner))
            elif bare(key) not in _DEFINITIONS and not _NOT_EVENTS.search(bare(key)):
                inner = structured(inner) if loosely else inner
                yield from marked_within(inner, loosely=loosely, depth=depth - 1)


def _entries(calls: Any) -> list[Any]:
    if isinstance(calls, list | tuple):
        return list(calls)
    if isinstance(calls, str):
        is_name = bare(calls) not in ("", "auto", "none", "no", "false") and not calls.isdecimal()
        return [calls] if is_name else []
    # A record of numbers alone is a count, such as Anthropic's `server_tool_use`.
    values = fields(calls).values()
    return [] if all(isinstance(value, int | float | None) for value in values) else [calls]


def name_in(found: Any) -> str:
    """The tool that something with a call's marks names."""
    # LangChain's serialiser puts an object's fields under `kwargs`.
    return call_of(found)[0] or call_of(fields(found).get("kwargs"))[0]


def call_of(request: Any) -> tuple[str, Any, str]:
    """The name, arguments and id of a request for a tool."""
    if isinstance(request, str):
        return request, None, ""
    data = fields(request)
    id = word(data, *CALL_ID)
    if custom := fields(data.get("custom")):
        return word(custom, "name"), {"input": custom.get("input")}, id
    data = fields(data.get("function")) or data
    return word(data, *TOOL_NAME, "function"), first(data, *ARGUMENTS), id
