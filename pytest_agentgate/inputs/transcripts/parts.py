"""The parts of a message's content, in every provider's spelling."""

from itertools import groupby
from typing import Any

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.inputs.transcripts.media import placeholder
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word
from pytest_agentgate.inputs.transcripts.steps import document_step
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.model.run import StepKind

_CALLS = {
    *("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "invalid_tool_call"),
    *("server_tool_call", "function_call", "tool-call", "builtin-tool-call"),
}
_RESULTS = ("tool_result", "tool_call_response", "tool-return", "tool-result")
_THOUGHTS = {"thinking", "reasoning", "redacted_thinking", "reasoning_content"}
_PROMPTS: dict[str, StepKind] = {"system-prompt": "system", "user-prompt": "user"}
# Gemini and Bedrock name a part by its only key.
_KEYED = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse"), "tool_call"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), "tool_result"),
}
_CALL_ID = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
_TOOL_NAME = ("name", "tool_name", "toolName", "tool")
_ARGUMENTS = ("arguments", "args", "input", "parameters", "tool_input", "server_tool_call")
_RESULT = ("content", "response", "result", "output", "server_tool_call_response")


def read_content(transcript: Transcript, kind: StepKind, content: Any) -> None:
    """Add a message's content; neighbouring pieces of text make one step."""
    if isinstance(content, str):
        transcript.say(kind, content)
        return
    if not isinstance(content, list | tuple):
        if not word(fields(content), "type"):
            transcript.say(kind, as_text(content))
            return
        content = [content]
    parts = [_typed(part) for part in content]
    for is_text, group in groupby(((_text(part), part) for part in parts), lambda p: bool(p[0])):
        if is_text:
            # A model's text comes in pieces that split sentences, around citations for one.
            glue = "" if kind == "assistant" else "\n"
            transcript.say(kind, glue.join(text for text, _ in group))
        else:
            for _, part in group:
                _read_part(transcript, part)
    for part in parts:
        if (parsed := first(part, "parsed", "parsed_output")) is not None:
            transcript.output = parsed


def call_of(request: Any) -> tuple[str, Any, str]:
    """The name, arguments and id of a request for a tool."""
    if isinstance(request, str):
        return request, None, ""
    data = fields(request)
    id = word(data, *_CALL_ID)
    if custom := fields(data.get("custom")):
        return word(custom, "name"), {"input": custom.get("input")}, id
    data = fields(data.get("function")) or data
    return word(data, *_TOOL_NAME, "function"), first(data, *_ARGUMENTS), id


def is_result(part: Any) -> bool:
    data = fields(part)
    return word(data, "type", "part_kind").endswith(_RESULTS) or any(map(data.get, _KEYED))


def read_result(transcript: Transcript, data: Fields) -> None:
    value = first(data, *_RESULT)
    # Bedrock's blocks have no type.
    if "toolUseId" in data and len(items(value)) == 1:
        value = first(fields(value[0]), "text", "json") or value
    error = error_signal(data) or word(fields(value), "type").endswith("_tool_result_error")
    transcript.result(value, word(data, *_CALL_ID), word(data, *_TOOL_NAME), error)


def error_signal(data: Fields) -> Any:
    """A message, or True, where the format itself says that a call failed."""
    return data.get("error") or (
        first(data, "is_error", "isError") is True
        or data.get("status") in ("error", "failed")
        or data.get("outcome") in ("failed", "denied", "interrupted", "retried")
        or data.get("part_kind") == "retry-prompt"
    )


def thought(part: Fields) -> str:
    for key in ("thinking", "reasoning", "text", "content", "summary"):
        value = part.get(key)
        pieces = (word(fields(piece), "text") for piece in items(value))
        if text := value if isinstance(value, str) else "\n".join(pieces):
            return text
    return ""


def _typed(part: Any) -> Fields:
    data = fields(part)
    if not data:
        return {"type": "text", "text": "[file]" if isinstance(part, bytes) else as_text(part)}
    if kind := word(data, "part_kind"):
        return {**data, "type": kind}
    if word(data, "type"):
        return data
    for key, kind in _KEYED.items():
        if inner := fields(data.get(key)):
            return {**inner, "type": kind}
    if data.get("thought"):
        return {**data, "type": "thinking"}
    if mark := placeholder(data):
        return {"type": "text", "text": mark}
    if not (text := word(data, "text", "content")) and "text" not in data:
        text = "[image]" if "image" in data else as_text(data)
    return {"type": "text", "text": text}


def _text(part: Fields) -> str:
    kind = word(part, "type")
    if kind in ("text", "input_text", "output_text", "refusal"):
        return as_text(first(part, "text", "content", "refusal"))
    if kind == "speech":
        return word(part, "transcript") or "[audio]"
    return "" if _document(part) else placeholder(part) or ""


def _document(part: Fields) -> Fields | None:
    """Anthropic's two ways to hand the model a text to cite."""
    source = fields(part.get("source"))
    if part["type"] == "document" and source.get("type") == "text":
        return {"title": part.get("title"), "text": source.get("data")}
    if part["type"] == "search_result":
        return {"source": part.get("source"), "title": part.get("title"), "text": thought(part)}
    return None


def _read_part(transcript: Transcript, part: Fields) -> None:
    kind = word(part, "type")
    if kind in _CALLS:
        transcript.call(*call_of(part))
    elif kind.endswith(_RESULTS) or (kind == "retry-prompt" and part.get("tool_name")):
        read_result(transcript, part)
    elif kind in _THOUGHTS:
        transcript.say("reasoning", thought(part))
    elif kind in _PROMPTS:
        read_content(transcript, _PROMPTS[kind], part.get("content"))
    elif kind in ("retry-prompt", "retry-feedback"):
        transcript.say("system", as_text(part.get("content")))
    elif document := _document(part):
        transcript.steps.append(document_step(document, transcript.agent))
    elif is_call_item(part):
        read_call_item(transcript, part)


def is_call_item(data: Fields) -> bool:
    """Whether this is one of the Responses API's many calls, or the output of one."""
    return word(data, "type").endswith(("_call", "_call_output"))


def read_call_item(transcript: Transcript, item: Fields) -> None:
    kind = word(item, "type")
    if kind.endswith("_output"):
        read_result(transcript, item)
        return
    id = word(item, "call_id", "id")
    name = word(item, "name") or kind.removesuffix("_call")
    arguments = first(item, "arguments", "args", "action", "operation")
    if arguments is None:
        arguments = {key: item[key] for key in ("input", "queries", "code") if item.get(key)}
    transcript.call(name, arguments, id)
    # A hosted tool has no output item: the provider ran it, and the call holds what came of it.
    if not item.get("call_id") and kind not in ("function_call", "tool_call"):
        made_image = kind == "image_generation_call" and item.get("result")
        value = "[image]" if made_image else first(item, "output", "outputs", "results", "result")
        transcript.result(value, id, name, error_signal(item))
    if kind == "file_search_call":
        transcript.steps += (document_step(found) for found in items(item.get("results")))
