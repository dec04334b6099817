"""Reads the answer of an HTTP agent that streams it, as SSE or as NDJSON."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from pytest_agentgate.common.clock import monotonic
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, items, word
from pytest_agentgate.observe.events import SSE, Event, json_lines, sse_events
from pytest_agentgate.observe.joining import has_ended, joined
from pytest_agentgate.observe.protocols import Protocol

_TEXT_KEYS = ("delta", "token", "content", "text", "chunk", "answer", "response")
# An event of such a kind has text that is not the answer.
_NOT_THE_ANSWER = re.compile("(?i)tool|think|thought|reason|status|progress|ping|log|source|step")
_DONE = "[DONE]"
_BROKEN_OFF = "the stream ended before the reply did"
_DEEPEST_TEXT = 6


@dataclass(slots=True)
class EventStream:
    """Gathers a response's events, each with the seconds after which it came."""

    media: str
    started: float
    events: list[Event] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    _rest: str = ""
    _decoder: codecs.IncrementalDecoder = field(
        default_factory=lambda: codecs.getincrementaldecoder("utf-8-sig")("replace")
    )

    def feed(self, chunk: bytes, *, is_last: bool = False) -> None:
        """Raises `ValueError` for a line of NDJSON that is not JSON."""
        text = (self._rest + self._decoder.decode(chunk, is_last)).replace("\r\n", "\n")
        whole, _, self._rest = text.rpartition("\n\n" if self.media == SSE else "\n")
        for event in (sse_events if self.media == SSE else json_lines)(text if is_last else whole):
            if event.data != _DONE:
                self.events.append(event)
                self.seconds.append(monotonic() - self.started)

    @property
    def error(self) -> Any:
        """What the first event that reports a failure of the whole run says."""
        for event in self.events:
            kind, data = _kind(event), fields(event.data)
            if kind.lower() in ("error", "run_error"):
                return event.data
            if data.get("error") and not _NOT_THE_ANSWER.search(kind):
                return data["error"]
        return None

    @property
    def merged(self) -> Fields:
        """The latest value of each field, where a later turn looks for a session's id."""
        return {k: v for _, data in self.events for k, v in fields(data).items() if v is not None}

    def model_reply(self) -> Fields | None:
        """The whole reply, if the events are those of a model's API."""
        protocol = next(filter(None, (_protocol(fields(data)) for _, data in self.events)), None)
        if protocol is None:
            return None
        reply = joined(protocol, self.events)
        return reply if has_ended(protocol, reply) else reply | {"error": _BROKEN_OFF}

    def pieces(self, find: Callable[[Any], Any] | None) -> Iterator[tuple[float, Any]]:
        """The parts of the answer. `find` takes one from an event's data, or gives None."""
        for seconds, event in zip(self.seconds, self.events, strict=True):
            piece = find(event.data) if find else _text_of(event)
            if piece is not None and piece != "":
                yield seconds, piece

    @property
    def seconds_to_any_text(self) -> float | None:
        times = zip(self.seconds, self.events, strict=True)
        return next((seconds for seconds, event in times if _holds_text(event.data)), None)


def whole_answer(pieces: list[Any]) -> Any:
    """Texts are joined. Where a piece is data, the last such is the answer."""
    if data := [piece for piece in pieces if not isinstance(piece, str)]:
        return data[-1]
    # Many servers end with an event that repeats the whole text.
    if len(pieces) > 2 and pieces[-1] == "".join(pieces[:-1]):
        return pieces[-1]
    # Others send all the text so far in each event.
    if len(pieces) > 2 and all(new != old and new.startswith(old) for old, new in pairwise(pieces)):
        return pieces[-1]
    return "".join(pieces)


def _kind(event: Event) -> str:
    return word(fields(event.data), "type", "event") or event.name


def _text_of(event: Event) -> str | None:
    if _NOT_THE_ANSWER.search(_kind(event)):
        return None
    if isinstance(event.data, str):
        return None if _kind(event) in ("done", "end") else event.data
    data = fields(event.data)
    return word(data, *_TEXT_KEYS) or word(fields(data.get("message")), "content")


def _protocol(data: Fields) -> Protocol | None:
    if any("delta" in fields(choice) for choice in items(data.get("choices"))):
        return "chat"
    if data.get("type") == "response.created":
        return "responses"
    if data.get("type") == "message_start" and "role" in fields(data.get("message")):
        return "anthropic"
    return "gemini" if items(data.get("candidates")) else None


def _holds_text(value: Any, depth: int = _DEEPEST_TEXT) -> bool:
    if word(fields(value), *_TEXT_KEYS):
        return True
    inner = [*fields(value).values(), *items(value)] if depth else []
    return any(_holds_text(one, depth - 1) for one in inner if isinstance(one, dict | list))
