"""The parts of a message's content, in every provider's spelling."""

from itertools import groupby
from typing import Any

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.inputs.transcripts import tagged
from pytest_agentgate.inputs.transcripts.marks import (
    ARGUMENTS,
    CALL_ID,
    TOOL_NAME,
    call_of,
    is_marked,
    marked_within,
    names_calls,
    resembles_call,
)
from pytest_agentgate.inputs.transcripts.media import placeholder
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word
from pytest_agentgate.inputs.transcripts.steps import document_step, settle
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.model.run import StepKind

_CALLS = {
    *("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "invalid_tool_call"),
    *("server_tool_call", "function_call", "tool-call", "builtin-tool-call"),
}
_RESULTS = ("tool_result", "tool_call_response", "tool-return", "tool-result", "tool-error")
_THOUGHTS = {"thinking", "reasoning", "redacted_thinking", "reasoning_content"}
_PROMPTS: dict[str, StepKind] = {"system-prompt": "system", "user-prompt": "user"}
# Gemini and Bedrock name a part by its only key.
_KEYED = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse"), "tool_call"),
    **dict.fromkeys(("tool_call", "toolCall"), "tool_call"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), "tool_result"),
    **dict.fromkeys(("tool_response", "toolResponse"), "tool_result"),
    **dict.fromkeys(("executable_code", "executableCode"), "executable_code"),
    **dict.fromkeys(("code_execution_result", "codeExecutionResult"), "code_execution_result"),
    "reasoningContent": "reasoning",
    "citationsContent": "cited_text",
    "cachePoint": "cache_point",
}
_OTHER_ITEMS = ("program", "program_output")
_CODE_EXECUTION = "code_execution"
_TEXT_KEYS = ("text", "content", "annotations", "citations", "logprobs", "parsed", "parsed_output")
_FAILED_OUTPUTS = ("error-text", "error-json", "execution-denied")
_RESULT = ("content", "response", "result", "output", "server_tool_call_response")


def read_content(transcript: Transcript, kind: StepKind, content: Any) -> None:
    """Add a message's content; neighbouring pieces of text make one step."""
    if isinstance(content, str):
        _say(transcript, kind, content)
        return
    if not isinstance(content, list | tuple):
        if not word(fields(content), "type"):
            transcript.check(fields(content) if kind == "assistant" else {})
            transcript.say(kind, as_text(content))
            return
        content = [content]
    parts = [_typed(part) for part in content]
    for is_text, group in groupby(((_text(part), part) for part in parts), lambda p: bool(p[0])):
        if is_text:
            # A model's text comes in pieces that split sentences, around citations for one.
            glue = "" if kind == "assistant" else "\n"
            _say(transcript, kind, glue.join(text for text, _ in group))
        else:
            for _, part in group:
                if not _read_part(transcript, part) and (kind == "assistant" or is_marked(part)):
                    transcript.unknown_part(part)
    for part in parts:
        if (parsed := first(part, "parsed", "parsed_output")) is not None:
            transcript.output = parsed
        if kind == "assistant" and part["type"] == "text":
            transcript.check(part, but=_TEXT_KEYS)


def _say(transcript: Transcript, kind: StepKind, text: str) -> None:
    if kind == "assistant":
        tagged.read_said(transcript, text)
    elif kind == "user":
        tagged.read_told(transcript, text)
    else:
        transcript.say(kind, text)


def is_result(part: Any) -> bool:
    data = fields(part)
    return word(data, "type", "part_kind").endswith(_RESULTS) or any(map(data.get, _KEYED))


def read_result(transcript: Transcript, data: Fields) -> None:
    value = first(data, *_RESULT)
    # Bedrock's blocks have no type.
    if "toolUseId" in data and len(items(value)) == 1:
        value = first(fields(value[0]), "text", "json") or value
    error = error_signal(data) or word(fields(value), "type").endswith("_tool_result_error")
    wrapper = fields(value)
    # Vercel's wrapper says what kind of output it holds.
    if "toolCallId" in data and "type" in wrapper and wrapper.keys() <= {"type", "value", "reason"}:
        value = first(wrapper, "value", "reason")
        error = error or wrapper["type"] in _FAILED_OUTPUTS
    if data.get("type") == "shell_call_output":
        error = any(
            fields(fields(run).get("outcome")).get("exit_code") != 0 for run in items(value)
        )
    name = word(data, *TOOL_NAME, "function", "tool_type", "toolType")
    transcript.result(value, word(data, *CALL_ID), name, error)


def error_signal(data: Fields) -> Any:
    """A message, or True, where the format itself says that a call failed."""
    return (
        data.get("error")
        or data.get("errorText")
        or (
            first(data, "is_error", "isError") is True
            or data.get("status") in ("error", "failed")
            or data.get("outcome") in ("failed", "denied", "interrupted", "retried")
            or data.get("part_kind") == "retry-prompt"
        )
    )


def thought(part: Fields) -> str:
    part = fields(part.get("reasoningText")) or part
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
    if kind := word(data, "part_kind", "block_type"):
        return {**data, "type": kind}
    if word(data, "type"):
        return data
    for key, kind in _KEYED.items():
        if inner := fields(data.get(key)):
            return {**inner, "type": kind}
    if data.get("thought") or "thinking" in data:
        return {**data, "type": "thinking"}
    # The Claude Agent SDK's blocks have no type.
    if "tool_use_id" in data:
        return {**data, "type": "tool_result"}
    if data.keys() >= {"id", "name", "input"}:
        return {**data, "type": "tool_use"}
    if mark := placeholder(data):
        return {"type": "text", "text": mark}
    if (text := word(data, "text", "content")) or "text" in data:
        return {**data, "type": "text", "text": text}
    if resembles_call(data) or "name" in data or any(marked_within(data, loosely=True)):
        return {**data, "type": ""}
    # Gemini may send the signature of its thinking as a part by itself.
    if data.keys() <= {"thoughtSignature", "thought_signature"}:
        return {"type": "text"}
    return {"type": "text", "text": "[image]" if "image" in data else as_text(data)}


def _text(part: Fields) -> str:
    kind = word(part, "type")
    if kind in ("text", "input_text", "output_text", "refusal"):
        return as_text(first(part, "text", "content", "refusal"))
    if kind == "cited_text":
        return thought(part)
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


def _read_part(transcript: Transcript, part: Fields) -> bool:
    """Add a part that is not text, and say whether its type is known."""
    kind = word(part, "type")
    if kind in _CALLS:
        name, arguments, id = call_of(part)
        transcript.call(name or word(part, "tool_type", "toolType"), arguments, id)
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
    elif kind == "executable_code":
        transcript.call(_CODE_EXECUTION, {"code": part.get("code")})
    elif kind == "code_execution_result":
        failed = part.get("outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
        transcript.result(part.get("output"), name=_CODE_EXECUTION, error=failed)
    elif kind == "tool-invocation" and (invocation := fields(part.get("toolInvocation"))):
        read_invocation(transcript, invocation)
    elif kind == "dynamic-tool" or (kind.startswith("tool-") and "state" in part):
        named = {} if kind == "dynamic-tool" else {"toolName": kind.removeprefix("tool-")}
        read_invocation(transcript, {**part, **named})
    elif kind == "step-start":
        transcript.end_turn()
    elif names_calls(kind) and first(part, *ARGUMENTS) is not None:
        transcript.call(*call_of(part))
    else:
        # Vercel's approvals refer to a call that has a part of its own.
        return kind in ("text", "tool-approval-request", "tool-approval-response")
    return True


def read_invocation(transcript: Transcript, part: Fields) -> None:
    """Vercel's messages for a user interface hold a call and its result in one part."""
    name, arguments, id = call_of(part)
    call = transcript.call(name, arguments, id)
    if part.get("state") in ("result", "output-available", "output-error"):
        settle(call, first(part, "output", "result"), error_signal(part))


def is_call_item(data: Fields) -> bool:
    """Whether this is one of the Responses API's many calls, or the output of one."""
    kind = word(data, "type")
    is_result = kind.endswith("_result") and "call_id" in data
    return is_result or kind.endswith(("_call", "_call_output")) or kind in _OTHER_ITEMS


def read_call_item(transcript: Transcript, item: Fields) -> None:
    kind = word(item, "type")
    if kind.endswith(("_output", "_result")):
        read_result(transcript, item)
        return
    id = word(item, "call_id", "id")
    # A provider's own tool is named by the item's type.
    by_type = kind not in ("function_call", "tool_call", "custom_tool_call", "mcp_call")
    name = word(item, "name") or (kind.removesuffix("_call") if by_type else "")
    arguments = first(item, "arguments", "args", "action", "operation")
    if arguments is None:
        arguments = {
            key: item[key] for key in ("input", "queries", "code", "actions") if item.get(key)
        }
    transcript.call(name, arguments, id)
    # A hosted tool has no output item: the provider ran it, and the call holds what came of it.
    # Gemini's Interactions does send one, and its calls have no status.
    is_hosted = "status" in item or "arguments" not in item or kind == "mcp_call"
    if is_hosted and not item.get("call_id") and kind not in ("function_call", "tool_call"):
        made_image = kind == "image_generation_call" and item.get("result")
        value = "[image]" if made_image else first(item, "output", "outputs", "results", "result")
        transcript.result(value, id, name, error_signal(item))
    if kind == "file_search_call":
        transcript.steps += (document_step(found) for found in items(item.get("results")))
