"""Joins the events of a streamed reply into the whole reply of the same protocol.

An event of the wrong shape raises, and the caller then reports the reply as unread.
"""

from collections.abc import Callable, Sequence
from typing import Any

from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.transcripts.endings import finish_reason
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items
from pytest_agentgate.observe.events import Event
from pytest_agentgate.observe.protocols import Protocol

# Some servers repeat these in every chunk, where the other fields come in pieces.
_SENT_WHOLE = ("role", "id", "type", "name", "format")
_LAST_RESPONSE_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def joined(protocol: Protocol, events: Sequence[Event]) -> Fields:
    objects = [event for event in events if isinstance(event.data, dict)]
    is_ollama = protocol == "chat" and all("done" in event.data for event in objects)
    reply = (_ollama if is_ollama else _JOINERS[protocol])(objects)
    for name, data in events:
        if error := fields(data).get("error"):
            reply["error"] = error
        elif "error" in (name, fields(data).get("type")):
            reply["error"] = data
    return reply


def has_ended(protocol: Protocol, reply: Fields) -> bool:
    """Whether the model said why it stopped, which a stream that broke off lacks."""
    if protocol == "responses":
        return reply.get("status") in ("completed", "incomplete")
    last = fields(next(iter(items(first(reply, "choices", "candidates"))), reply))
    return bool(finish_reason(last))


def _extend(whole: Fields, delta: Fields) -> None:
    for key, value in delta.items():
        before = whole.get(key)
        if isinstance(value, dict):
            whole[key] = fields(before)
            _extend(whole[key], value)
        elif isinstance(value, str | list) and before and key not in _SENT_WHOLE:
            whole[key] = before + value
        elif value or before is None:
            whole[key] = value


def _ollama(events: Sequence[Event]) -> Fields:
    """Each event has the shape of a whole reply, with a piece of the message."""
    reply: Fields = {}
    message: Fields = {}
    for _, chunk in events:
        reply |= chunk
        _extend(message, fields(chunk.get("message")))
    return reply | {"message": message}


def _chat(events: Sequence[Event]) -> Fields:
    reply: Fields = {}
    message: Fields = {"role": "assistant", "content": None}
    choice: Fields = {"index": 0, "message": message, "finish_reason": None}
    calls: list[Fields] = []
    by_index: dict[Any, Fields] = {}
    for _, chunk in events:
        reply |= {key: value for key, value in chunk.items() if value}
        for part in items(chunk.get("choices")):
            # The other choices are alternatives, as in a whole reply.
            if part.get("index"):
                continue
            choice["finish_reason"] = part.get("finish_reason") or choice["finish_reason"]
            delta = dict(fields(first(part, "delta", "message")))
            for piece in items(delta.pop("tool_calls", None)):
                call = by_index.get(piece.get("index"))
                if call is None or _begins_another(call, piece):
                    call = by_index[piece.get("index")] = {}
                    calls.append(call)
                _extend(call, piece)
            _extend(message, delta)
    if calls:
        message["tool_calls"] = calls
    return reply | {"object": "chat.completion", "choices": [choice]}


def _begins_another(call: Fields, piece: Fields) -> bool:
    """Some compatible servers give every call the index 0, or none."""
    name, earlier = fields(piece.get("function")).get("name"), fields(call.get("function"))
    if not name or not earlier.get("name"):
        return False
    if piece.get("id") and call.get("id"):
        return bool(piece["id"] != call["id"] or name != earlier["name"])
    return name != earlier["name"] or isinstance(structured(earlier.get("arguments")), dict)


def _responses(events: Sequence[Event]) -> Fields:
    reply: Fields = {}
    output: dict[Any, Fields] = {}
    for _, event in events:
        kind, place = event.get("type"), event.get("output_index")
        reply |= fields(event.get("response"))
        if kind in _LAST_RESPONSE_EVENTS:
            reply.setdefault("status", kind.removeprefix("response."))
            if reply.get("output"):
                return reply | {"object": "response"}
        elif kind in ("response.output_item.added", "response.output_item.done"):
            output[place] = event["item"]
        elif kind == "response.function_call_arguments.delta":
            _extend(output[place], {"arguments": event["delta"]})
        elif kind == "response.output_text.delta":
            message = output.setdefault(place, {"type": "message", "role": "assistant"})
            _extend(message, {"content": [{"type": "output_text", "text": event["delta"]}]})
    return reply | {"object": "response", "output": list(output.values())}


def _anthropic(events: Sequence[Event]) -> Fields:
    reply: Fields = {"type": "message", "role": "assistant"}
    blocks: dict[int, Fields] = {}
    for _, event in events:
        kind = event.get("type")
        if kind == "message_start":
            reply |= event["message"]
        elif kind == "content_block_start":
            blocks[event["index"]] = event["content_block"]
        elif kind == "content_block_delta":
            delta = {key: value for key, value in event["delta"].items() if key != "type"}
            _extend(blocks[event["index"]], delta)
        elif kind == "message_delta":
            # These counts are totals so far.
            counts = {key: n for key, n in fields(event.get("usage")).items() if n is not None}
            reply |= event["delta"] | {"usage": fields(reply.get("usage")) | counts}
    for block in blocks.values():
        if arguments := block.pop("partial_json", None):
            block["input"] = structured(arguments)
    return reply | {"content": [*items(reply.get("content")), *blocks.values()]}


def _gemini(events: Sequence[Event]) -> Fields:
    reply: Fields = {}
    candidate: Fields = {}
    parts: list[Fields] = []
    for _, chunk in events:
        reply |= chunk
        for found in items(chunk.get("candidates")):
            if found.get("index"):
                continue
            candidate |= found
            for part in items(fields(found.get("content")).get("parts")):
                last = parts[-1] if parts else {}
                if "text" in part and "text" in last and part.get("thought") == last.get("thought"):
                    last["text"] += part["text"]
                else:
                    parts.append(part)
    return reply | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}


def _bedrock(events: Sequence[Event]) -> Fields:
    reply: Fields = {}
    blocks: dict[int, Fields] = {}
    for name, event in events:
        if name in ("contentBlockStart", "contentBlockDelta"):
            block = blocks.setdefault(event["contentBlockIndex"], {})
            _extend(block, fields(first(event, "start", "delta")))
        elif name in ("messageStop", "metadata"):
            reply |= event
    for block in blocks.values():
        if call := block.get("toolUse"):
            call["input"] = structured(call.get("input")) or {}
        if thought := block.get("reasoningContent"):
            block["reasoningContent"] = {"reasoningText": thought}
    return reply | {"output": {"message": {"role": "assistant", "content": list(blocks.values())}}}


_JOINERS: dict[Protocol, Callable[[Sequence[Event]], Fields]] = {
    "chat": _chat,
    "responses": _responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": _bedrock,
}
