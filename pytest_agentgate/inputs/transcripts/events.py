"""The lists of events that agent runtimes give in place of messages."""

from collections.abc import Callable, Sequence
from typing import Any

from pytest_agentgate.inputs.transcripts.endings import ending_of, finish_reason
from pytest_agentgate.inputs.transcripts.exchanges import tool_names
from pytest_agentgate.inputs.transcripts.messages import is_message, read_message
from pytest_agentgate.inputs.transcripts.parts import read_content
from pytest_agentgate.inputs.transcripts.shapes import Fields, amount, fields, first, items, word
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.inputs.transcripts.usage import token_count

Reader = Callable[[Transcript, list[Fields]], None]


def event_reader(values: Sequence[Any]) -> Reader | None:
    """The reader of the runtime whose events these are."""
    # What has a role is a message.
    start = [data for data in map(fields, values[:20]) if "role" not in data]
    for is_event, reader in _RUNTIMES:
        if any(map(is_event, start)):
            return reader
    return None


def _is_claude_event(event: Fields) -> bool:
    if "parent_tool_use_id" in event or _is_claude_result(event):
        return True
    return event.get("type") in ("assistant", "user") and is_message(event.get("message"))


def _is_claude_result(event: Fields) -> bool:
    return "result" in event if event.get("type") == "result" else "duration_api_ms" in event


def _read_claude(transcript: Transcript, events: list[Fields]) -> None:
    """The Claude Agent SDK's messages, and the command line's `stream-json`."""
    counted = set()
    for event in events:
        message = fields(event.get("message")) or event
        if _is_claude_result(event):
            _read_claude_result(transcript, event)
        elif "subtype" in event:
            transcript.offer(tool_names((fields(event.get("data")) or event).get("tools")))
        elif "content" in message:
            # The SDK's objects have no role, and only a model's messages name a model.
            role = word(message, "role") or ("assistant" if "model" in message else "user")
            caller = word(event, "parent_tool_use_id")
            transcript.agent = transcript.name_of_call(caller) if caller else None
            # Each block of one reply comes as a message, with the whole reply's usage and ending.
            reply, answer = word(message, "message_id", "id"), transcript.output
            usage = None if reply and reply in counted else message.get("usage")
            counted.add(reply)
            own = {"role": role, "usage": usage, "stop_reason": None, "tool_use_result": None}
            read_message(transcript, {**message, **own, "parent_tool_use_id": None})
            if caller:
                transcript.output = answer
            else:
                transcript.error = word(event, "error") or None
                transcript.ended_early(finish_reason(message))
        elif "event" not in event:
            # The other events are pieces of a stream, which the whole messages repeat.
            transcript.check(event)
    transcript.agent = None


def _read_claude_result(transcript: Transcript, event: Fields) -> None:
    transcript.tokens = token_count(event.get("usage")) or transcript.tokens
    transcript.cost = amount(event.get("total_cost_usd"))
    if event.get("is_error") or word(event, "subtype").startswith("error"):
        transcript.error = word(event, "result", "subtype") or "failed"
    elif (answer := first(event, "structured_output", "result")) not in (None, ""):
        transcript.output = answer
        transcript.ended_early(finish_reason(event))


def _is_managed_event(event: Fields) -> bool:
    return word(event, "type") in ("agent.message", "agent.tool_use", "agent.mcp_tool_use")


def _read_managed(transcript: Transcript, events: list[Fields]) -> None:
    """The events of a session of Anthropic's managed agents."""
    for event in events:
        speaker, _, kind = word(event, "type").partition(".")
        if kind == "message":
            read_message(transcript, {"role": speaker, "content": event.get("content")})
        elif kind.endswith("tool_use"):
            read_content(transcript, "assistant", [{**event, "type": "tool_use"}])
        elif kind.endswith("tool_result"):
            id = word(event, "tool_use_id", "mcp_tool_use_id", "custom_tool_use_id")
            transcript.result(event.get("content"), id, error=event.get("is_error"))
        elif kind == "error":
            transcript.error = word(fields(event.get("error")), "message") or "failed"
        elif usage := event.get("model_usage"):
            transcript.used(usage)
        elif speaker != "user":
            transcript.check(event)


def _is_adk_event(event: Fields) -> bool:
    has_run = first(event, "invocation_id", "invocationId") is not None
    return "author" in event and (has_run or "parts" in fields(event.get("content")))


def _read_adk(transcript: Transcript, events: list[Fields]) -> None:
    """Google ADK's events. A partial one is a piece of a stream, which a whole one repeats."""
    for event in events:
        if event.get("partial"):
            continue
        content, author = fields(event.get("content")), word(event, "author")
        if author != "user":
            transcript.spoken_by(author)
        if content:
            read_message(transcript, content, "user" if author == "user" else "assistant")
        transcript.check(event, but=("content", "actions"))
        usage = first(event, "usage_metadata", "usageMetadata")
        transcript.used(usage, word(event, "model_version", "modelVersion"))
        code = word(event, "error_code", "errorCode")
        if code and not ending_of(code):
            transcript.error = word(event, "error_message", "errorMessage") or code
        transcript.ended_early(code or finish_reason(event))
    if events[-1].get("partial") and items(fields(events[-1].get("content")).get("parts")):
        transcript.miss("the events end within a streamed reply", "read them to their end")


_RUNTIMES: list[tuple[Callable[[Fields], bool], Reader]] = [
    (_is_claude_event, _read_claude),
    (_is_managed_event, _read_managed),
    (_is_adk_event, _read_adk),
]
