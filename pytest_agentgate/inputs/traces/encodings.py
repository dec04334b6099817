"""Messages that a span spells as events, or as one attribute for each field."""

import re
from typing import Any

from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.traces.spans import Span
from pytest_agentgate.inputs.transcripts.parts import is_result
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word

_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
# OpenInference repeats the type of each object in the path to its fields.
_TYPE_NAMES = {"message", "message_content", "tool_call", "document"}


def with_event_attributes(span: Span) -> Fields:
    """An event may carry the content attributes in the span's place."""
    attributes = span["attributes"]
    for event in span["events"]:
        if event["name"].startswith(("gen_ai.client.inference", "gen_ai.content.")):
            attributes = event["attributes"] | attributes
    return attributes


def event_messages(span: Span) -> tuple[list[Fields], list[Fields]]:
    """The prompt and the reply, in the older form of one event for each message."""
    events = [(event["name"], event["attributes"]) for event in span["events"]]
    # pydantic-ai keeps them in one attribute.
    stored = map(fields, items(structured(span["attributes"].get("events"))))
    events += ((word(event, "event.name"), event) for event in stored)
    asked, answered = [], []
    for name, attributes in events:
        if (match := _MESSAGE_EVENT.fullmatch(name)) or name == "gen_ai.choice":
            body = fields(structured(first(attributes, "gen_ai.event.content", "body")))
            message = _event_message(body or _nested(attributes))
            if match:
                asked.append({"role": match[1], "tool_call_id": message.get("id"), **message})
            else:
                answered.append({"role": "assistant", **message})
    return asked, answered


def _event_message(body: Fields) -> Fields:
    inner = structured(body.get("message"))
    if isinstance(inner, dict):
        body = body | inner
    elif inner is not None:
        body = body | {"content": body["message"]}
    message = body | {"tool_calls": items(structured(body.get("tool_calls")))}
    # An attribute holds a list of content blocks as JSON text.
    blocks = structured(body.get("content"))
    if items(blocks) and all(_is_block(block) for block in blocks):
        message["content"] = blocks
    return message


def _is_block(value: Any) -> bool:
    data = fields(value)
    kind = word(data, "type")
    known = kind in ("text", "tool_use", "image", "image_url", "thinking", "input_text")
    return known or is_result(data) or data.keys() == {"text"}


def indexed(attributes: Fields, prefix: str) -> list[Any]:
    """The list that attributes such as `prefix.0.role` spell out."""
    found = {
        key[len(prefix) :]: value for key, value in attributes.items() if key.startswith(prefix)
    }
    entries = [fields(entry) for entry in _in_order(_nested(found, _TYPE_NAMES))]
    if "documents" in prefix:
        return entries
    for entry in entries:
        if name := entry.get("function_call_name"):
            arguments = entry.get("function_call_arguments_json")
            entry["function_call"] = {"name": name, "arguments": arguments}
        if contents := items(entry.get("contents")):
            text = entry.get("content")
            repeats = not text or any(fields(part).get("text") for part in contents)
            entry["content"] = contents if repeats else [text, *contents]
    return [_event_message(entry) for entry in entries]


def _nested(flat: Fields, skipped: Any = ()) -> Fields:
    root: Fields = {}
    for key, value in flat.items():
        *path, last = key.split(".")
        node = root
        for name in path:
            if name not in skipped:
                if not isinstance(node.get(name), dict):
                    node[name] = {}
                node = node[name]
        node[last] = value
    for entry in root.values() if skipped else [root]:
        for key in ("tool_calls", "contents"):
            if isinstance(fields(entry).get(key), dict):
                entry[key] = _in_order(entry[key])
    return root


def _in_order(numbered: Fields) -> list[Any]:
    indexes = sorted((key for key in numbered if key.isdecimal()), key=lambda key: (len(key), key))
    return [numbered[index] for index in indexes]
