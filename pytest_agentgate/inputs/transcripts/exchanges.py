"""Whole requests to a model's API, and its whole replies.

These are OpenAI's Chat Completions and Responses, Anthropic's Messages, Gemini's generateContent
and Interactions, and Bedrock's Converse, as JSON or as their SDKs' objects.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.inputs.transcripts.endings import Ending, finish_reason
from pytest_agentgate.inputs.transcripts.messages import is_message, read_message
from pytest_agentgate.inputs.transcripts.parts import read_content
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word
from pytest_agentgate.inputs.transcripts.transcript import Transcript

_USAGE = ("usage", "usage_metadata", "usageMetadata")
_HISTORY = ("automatic_function_calling_history", "automaticFunctionCallingHistory")
_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
_REPLY_KEYS = {
    *("choices", "candidates", "output", "steps", "message", "parsed", "text", "prompt"),
    *("instructions", "metadata", "sdk_http_response", "trace", *_USAGE, *_HISTORY),
}


def request_messages(body: Any) -> Sequence[Any] | None:
    """The messages of a request as they were sent, or None if it is no request to a model."""
    data = fields(body)
    messages = first(data, "messages", "contents", "input")
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}]
    if isinstance(messages, dict):
        return items(messages.get("messages")) or [messages]
    return messages if isinstance(messages, list) else None


def read_request(body: Any, into: Transcript | None = None, *, start: int = 0) -> Transcript | None:
    """The offered tools and the messages of a request, from message number `start` on."""
    if (messages := request_messages(body)) is None:
        return None
    data, transcript = fields(body), into or Transcript()
    transcript.model = transcript.model or word(data, "model", "modelId") or None
    transcript.offer(offered_tools(data))
    if not start and (system := first(data, *_SYSTEM)):
        read_content(transcript, "system", fields(system).get("parts", system))
    for message in messages[start:]:
        # Gemini lets a user's message leave out its role.
        read_message(transcript, fields(message) or {"content": message}, "user")
    # A reply in the history that was cut short is not how this run ended.
    transcript.error = None
    return transcript


def read_reply(body: Any, into: Transcript | None = None) -> Transcript | None:
    """What a model said and asked for, its usage, and how it ended. None if it is no reply."""
    transcript = into or Transcript()
    return transcript if read_response(transcript, body) else None


def offered_tools(request: Fields) -> Iterator[str]:
    config = fields(request.get("toolConfig"))
    yield from tool_names(first(request, "tools", "functions") or config.get("tools"))


def tool_names(definitions: Any) -> Iterator[str]:
    """The names in a list of tools' definitions. A provider's own tool goes by its type."""
    for tool in map(structured, items(structured(definitions))):
        data = fields(tool)
        inner = fields(first(data, "function", "toolSpec", "custom")) or data
        if group := first(data, "functionDeclarations", "function_declarations", "tools"):
            yield from tool_names(group)
        elif name := tool if isinstance(tool, str) else word(inner, "name", "type"):
            yield name
        else:
            yield from (k for k, v in data.items() if v is not None and k != "cachePoint")


def read_response(transcript: Transcript, value: Any) -> bool:
    """Add one reply of a model's API, and say whether it was one."""
    data = fields(value)
    # Bedrock and DashScope put the reply under `output`.
    body = fields(data.get("output")) if _is_wrapped(data) else data
    # The other choices are alternatives, not later steps.
    choice = fields(next(iter(items(first(body, "choices", "candidates"))), None))
    message = first(choice, "message", "content") if choice else body.get("message")
    blocked = word(
        fields(first(data, "promptFeedback", "prompt_feedback")), "blockReason", "block_reason"
    )
    reason = finish_reason(choice) or finish_reason(data)
    for earlier in items(first(data, *_HISTORY)):
        read_message(transcript, earlier, "user")
    calls_before = transcript.calls_made
    if choice and (is_message(message) or reason):
        read_message(transcript, message or {"content": choice.get("text")}, "assistant")
        transcript.check(choice, but=("message", "content", "logprobs"))
    elif is_message(message) and (reason or body is not data):
        read_message(transcript, message)
    elif _is_item_list(data):
        transcript.say("system", "" if transcript.steps else word(data, "instructions"))
        transcript.offer(offered_tools(data))
        transcript.end_turn()
        for item in items(first(data, "output", "steps")):
            if not read_message(transcript, item):
                transcript.unknown_part(fields(item))
    elif is_message(value):
        return read_message(transcript, value)
    elif not blocked and data.get("object") != "chat.completion":
        return False
    transcript.check(data, but=_REPLY_KEYS)
    model = word(data, "model", "model_version", "modelVersion")
    transcript.used(
        first(data, *_USAGE) or {}, model, word(data, "id", "responseId", "response_id")
    )
    transcript.ended(reason, calls_before)
    if blocked:
        transcript.error = Ending.FILTER.value
    elif error := data.get("error") or choice.get("error"):
        transcript.error = f"{Ending.ERROR}: {word(fields(error), 'message') or as_text(error)}"
    return True


def _is_wrapped(data: Fields) -> bool:
    output = data.get("output")
    if not isinstance(output, dict):
        return False
    return "choices" in output or ("message" in output and "stopReason" in data)


def _is_item_list(data: Fields) -> bool:
    """A reply of OpenAI's Responses, or of Gemini's Interactions."""
    if data.get("object") == "response":
        return "output" in data
    steps = items(data.get("steps"))
    return "status" in data and "id" in data and any(map(is_message, steps))
