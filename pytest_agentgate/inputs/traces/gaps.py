"""What a trace bears the marks of, and its run does not hold: calls, and hidden or cut content."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.common.text import clip, printable
from pytest_agentgate.inputs.traces import conventions
from pytest_agentgate.inputs.traces.exports import EXPECTED_SPANS
from pytest_agentgate.inputs.traces.spans import UNREADABLE, Span
from pytest_agentgate.inputs.traces.tree import outside_checks
from pytest_agentgate.inputs.traces.vendors import OFFERED_TOOLS
from pytest_agentgate.inputs.transcripts.marks import marked_within, name_in
from pytest_agentgate.inputs.transcripts.shapes import items

CAPTURE = (
    "turn on content capture in the instrumentation "
    "(often OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT)"
)
_CONVENTION = (
    "record each call as a span with gen_ai.operation.name=execute_tool and gen_ai.tool.name"
)
# What OpenInference puts in the place of hidden content.
HIDDEN = "__REDACTED__"
_REPLIES = ("gen_ai.output.messages", "gen_ai.completion", f"{conventions.ADK}llm_response")
_CALL_KEY = re.compile(r"(^|[._])(tool|tool_?calls?|function_?call)([._]|$)", re.I)
_NOT_A_CALL_KEY = re.compile(r"choice|definition|description|schema|parallel|count|token", re.I)
_NAME_KEY = re.compile(
    r"(tool|tool_?call|tool_?calls\.\d+|function|function_?call)[._]?name$", re.I
)
_KIND_KEY = re.compile(r"(kind|type|operation|operation\.?name|operation_?id)$", re.I)
_CALL_KIND = re.compile(
    r"\W*((execute|call|run|invoke)[_ ]?)?tool([_ .]?call)?(\W|$)|tools/call", re.I
)
# The attributes that the readers of prompts, replies and tools take whole, and plain settings.
_CONTENT = (
    *("input.", "output.", "gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.prompt"),
    *("gen_ai.completion", "llm.input_messages.", "llm.output_messages.", "gen_ai.tool."),
    *("traceloop.entity.", "gen_ai.task.", "retrieval.", "gen_ai.retrieval.", "tool."),
    *("llm.invocation_parameters", "metadata", "model_request_parameters", "logfire."),
    *("pydantic_ai.", "events", "all_messages_events", "final_result", conventions.ADK),
    *("http.", "db.", "tool_arguments", "tool_response", "langfuse.trace."),
)


def gaps(spans: list[Span], names: Collection[str], offered: Collection[str]) -> Iterator[str]:
    """`names` are those of the calls that were read, and `offered` those of the agent's tools."""
    ids = {span["span_id"] for span in spans}
    parents = {span["parent_id"] for span in spans}
    for span in outside_checks(spans):
        attributes, kind = span["attributes"], conventions.kind_of(span)
        where = f"the span {printable(clip(span['name'], 60))!r}"
        if reason := attributes.get(UNREADABLE):
            yield f"a span could not be read: {reason}"
        elif any(id.lower() not in ids for id in items(attributes.get(EXPECTED_SPANS))):
            yield "a run's child runs are missing; export the trace with them"
        elif not conventions.repeats_a_call(span) and _has_lost_call(span, kind, names):
            yield f"{where} shows a tool call that was not read; {_CONVENTION}"
        elif span["name"] not in names and _may_be_a_call(span, kind, offered, parents):
            yield f"{where} may be a tool call, and does not say so; {_CONVENTION}"
        elif kind in ("llm", "tool") and _is_hidden(span, kind):
            yield f"the content of {where} is hidden; {CAPTURE}"
        elif kind == "llm" and _is_cut(span):
            yield f"the reply in {where} is cut; raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"


def _may_be_a_call(
    span: Span, kind: str | None, offered: Collection[str], parents: set[str]
) -> bool:
    """A plain span with a tool's name, or one that took an input and has no known kind."""
    # A graph's node may share a tool's name, and has the spans of its own work below it.
    if kind not in (None, "chain") or span["span_id"] in parents:
        return False
    if span["name"] in offered:
        return True
    return (
        kind is None
        and conventions.given(span) is not None
        and not (conventions.states_its_kind(span) or conventions.repeats_a_call(span))
    )


def _has_lost_call(span: Span, kind: str | None, names: Collection[str]) -> bool:
    attributes = span["attributes"]
    for event in span["events"]:
        # Events of a known convention hold messages, which are read.
        if not event["name"].startswith(("gen_ai.", "exception")):
            attributes = attributes | event["attributes"]
    marks = []
    for key, value in attributes.items():
        if isinstance(value, int | float) or key == OFFERED_TOOLS:
            continue
        role = _role_of(key)
        if role == "name" and value not in (HIDDEN, "") and as_text(value) not in names:
            return True
        if role == "other" and any(name not in names for name in _calls_in(value)):
            return True
        is_kind = role == "kind" and _CALL_KIND.match(as_text(value))
        if is_kind or (role in ("name", "call") and value):
            marks.append(as_text(value))
    if kind in ("llm", "tool"):
        return False
    if kind is not None:
        # An agent's span may hold the whole conversation, with the calls of earlier turns.
        made = set(_calls_in(conventions.returned(span))) if kind != "retriever" else set()
        return bool(made - set(names) and made - {*names, *_calls_in(conventions.given(span))})
    # A span that only accompanies a call, such as its HTTP request, names that call.
    words = set(re.findall(r"[\w-]+", " ".join([span["name"], *marks])))
    is_marked = bool(marks) or _CALL_KIND.match(span["name"]) is not None
    return is_marked and words.isdisjoint(names) and set(marks).isdisjoint(names)


@lru_cache(maxsize=4096)
def _role_of(key: str) -> str:
    """Whether an attribute names a call, is about one, gives a span's kind, or holds content."""
    if _CALL_KEY.search(key) and not _NOT_A_CALL_KEY.search(key):
        if _NAME_KEY.search(key):
            return "name"
        return "other" if key.lower().endswith("calls") else "call"
    if _KIND_KEY.search(key):
        return "kind"
    return "content" if key.startswith(_CONTENT) else "other"


def _calls_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and not re.search(r"tool|function", value, re.I):
        return iter(())
    return filter(None, map(name_in, marked_within(structured(value), loosely=False)))


def _is_hidden(span: Span, kind: str) -> bool:
    """A hidden prompt loses nothing that the agent did."""
    attributes = span["attributes"]
    if kind == "tool":
        return HIDDEN in (conventions.given(span), conventions.returned(span))
    said = [value for key, value in attributes.items() if key.startswith("llm.output_messages.")]
    return HIDDEN in said if said else conventions.returned(span) == HIDDEN


def _is_cut(span: Span) -> bool:
    """An exporter cuts a long attribute anywhere, and what is left is no longer JSON."""
    attributes = span["attributes"]
    replies = [attributes[key] for key in _REPLIES if key in attributes]
    if not any(key.startswith("llm.output_messages.") for key in attributes):
        replies = replies or [conventions.returned(span)]
    for text in replies:
        if isinstance(text, str) and text.startswith(("[{", '{"')) and structured(text) is text:
            return re.search(r'"(role|choices|candidates|parts|object)"', text) is not None
    return False
