"""The three ways in which a stream is cut into events: SSE, NDJSON and AWS's binary frames."""

import base64
import json
import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from pytest_agentgate.common.jsonio import structured

SSE = "text/event-stream"
AWS_FRAMES = "application/vnd.amazon.eventstream"
JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")

_LINE_END = re.compile(r"\r\n|\r|\n")
_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)")
# A frame begins with its length, its headers' length and a checksum, and ends with a checksum.
_PRELUDE, _CHECKSUM = 12, 4
# The sizes of a frame's header values, by type. Types 6 and 7 state their own.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


class Event(NamedTuple):
    name: str
    # An object or a list where the event spells one in JSON, and otherwise its text.
    data: Any


def media_type(content_type: str | None) -> str:
    return (content_type or "").partition(";")[0].strip().lower()


def sse_events(text: str) -> Iterator[Event]:
    """A last event with no blank line after it counts too, as it does for the SDKs."""
    name, lines = "", list[str]()
    for line in (*_LINE_END.split(text.removeprefix("\ufeff")), ""):
        field, _, value = line.partition(":")
        if field == "data":
            lines.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif not line:
            if lines:
                yield Event(name, structured("\n".join(lines)))
            name, lines = "", []


def json_lines(text: str) -> Iterator[Event]:
    """Raises `ValueError` for a line that is not JSON."""
    return (Event("", json.loads(line)) for line in _LINE_END.split(text) if line.strip())


def aws_events(body: bytes) -> Iterator[Event]:
    for frame in _frames(body):
        (headers_length,) = struct.unpack_from(">I", frame, 4)
        headers = _frame_headers(frame[_PRELUDE : _PRELUDE + headers_length])
        data = structured(frame[_PRELUDE + headers_length : -_CHECKSUM].decode(errors="replace"))
        if headers.get(":message-type") != "event":
            yield Event("error", {"error": data or headers})
        elif headers.get(":event-type") == "chunk":
            # InvokeModel wraps the events of the model's own protocol.
            yield Event("", json.loads(base64.b64decode(data["bytes"])))
        else:
            yield Event(headers.get(":event-type", ""), data)


def pieces(body: bytes, media: str) -> list[bytes]:
    """A stream's body, cut between its events."""
    if media == AWS_FRAMES:
        return list(_frames(body))
    return [piece for piece in _EVENT_END.split(body) if piece] if media == SSE else [body]


def _frames(body: bytes) -> Iterator[bytes]:
    start = 0
    while start + _PRELUDE <= len(body):
        (length,) = struct.unpack_from(">I", body, start)
        if length < _PRELUDE + _CHECKSUM or start + length > len(body):
            return
        yield body[start : start + length]
        start += length


def _frame_headers(data: bytes) -> dict[str, str]:
    headers, place = {}, 0
    while place < len(data):
        name_end = place + 1 + data[place]
        name, kind = data[place + 1 : name_end].decode(), data[name_end]
        place = name_end + 1
        size = _VALUE_SIZES.get(kind)
        if size is None:
            (size,) = struct.unpack_from(">H", data, place)
            place += 2
        headers[name] = data[place : place + size].decode(errors="replace")
        place += size
    return headers
