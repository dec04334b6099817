"""The prompt and the reply in a span."""

from typing import Any

from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.inputs.traces.conventions import ADK, given, kind_of, returned
from pytest_agentgate.inputs.traces.encodings import event_messages, indexed, with_event_attributes
from pytest_agentgate.inputs.traces.gaps import HIDDEN
from pytest_agentgate.inputs.traces.spans import Span
from pytest_agentgate.inputs.transcripts.exchanges import offered_tools, read_response
from pytest_agentgate.inputs.transcripts.messages import is_conversation, read_message
from pytest_agentgate.inputs.transcripts.parts import read_content
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word
from pytest_agentgate.inputs.transcripts.transcript import Transcript

_MESSAGE_KEYS = {"role", "parts", "content", "tool_calls"}


def prompt(span: Span) -> Transcript:
    """The messages that a model or an agent was given."""
    attributes = with_event_attributes(span)
    request = fields(structured(attributes.get(f"{ADK}llm_request")))
    messages = _messages(attributes, "input", "gen_ai.prompt") or request.get("contents")
    messages = messages or event_messages(span)[0] or structured(attributes.get("llm.prompts"))
    if not messages and kind_of(span) == "llm":
        messages = structured(given(span))
    transcript = Transcript()
    if isinstance(messages, dict):
        transcript.offer(offered_tools(messages))
        messages = first(messages, "messages", "input", "contents", "prompt") or [messages]
    # LangChain gives a batch of one conversation.
    if len(items(messages)) == 1 and is_conversation(messages[0]):
        messages = messages[0]
    rules = structured(attributes.get("gen_ai.system_instructions"))
    read_content(
        transcript, "system", rules or fields(request.get("config")).get("system_instruction")
    )
    for message in items(messages) if isinstance(messages, list) else [messages]:
        # smolagents retells calls and their results in roles of its own.
        if (role := word(fields(message), "role")) != "tool-call":
            body = fields(message) or {"content": message}
            read_message(transcript, body, "context" if role else "user")
    return transcript


def reply(span: Span) -> Transcript:
    """What a model or an agent answered."""
    attributes = with_event_attributes(span)
    messages = (
        _messages(attributes, "output", "gen_ai.completion")
        or fields(structured(attributes.get(f"{ADK}llm_response"))).get("content")
        or event_messages(span)[1]
    )
    transcript = Transcript()
    if not messages and kind_of(span) == "llm":
        messages = returned(span)
    if not messages or messages == HIDDEN or read_response(transcript, structured(messages)):
        return transcript
    value = structured(messages)
    if generations := items(fields(value).get("generations")):
        # LangChain's result: for each prompt, its alternatives.
        generation = fields(next(iter(items(generations[0])), generations[0]))
        value = generation.get("message") or {"content": generation.get("text")}
    listed = items(value) or [value]
    if not (is_conversation(listed) or fields(listed[0]).keys() & _MESSAGE_KEYS):
        # It is the model's own structured answer, or a reply in a form that is not known.
        transcript.check({"reply": value})
        listed = [{"content": as_text(messages)}]
    for message in listed:
        read_message(transcript, message, "assistant")
    return transcript


def _messages(attributes: Fields, side: str, older_name: str) -> Any:
    return (
        structured(first(attributes, f"gen_ai.{side}.messages", older_name))
        or indexed(attributes, f"llm.{side}_messages.")
        or indexed(attributes, f"{older_name}.")
    )
