"""One request to a model with its reply, in the same form for every HTTP library."""

import json
import struct
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_agentgate.common.clock import monotonic
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import dumps, structured
from pytest_agentgate.inputs.transcripts.exchanges import read_reply
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.model.run import ModelCall, ToolCall
from pytest_agentgate.observe import events
from pytest_agentgate.observe.joining import has_ended, joined
from pytest_agentgate.observe.protocols import ModelRequest, Protocol

# What reading data of an unexpected shape raises.
MISSHAPEN = (
    *(ValueError, TypeError, LookupError, AttributeError, RecursionError),
    *(struct.error, UsageError),
)


@dataclass(frozen=True, slots=True)
class ModelReply:
    status: int
    content_type: str
    # With any compression undone.
    body: bytes

    @property
    def pieces(self) -> list[bytes]:
        return events.pieces(self.body, events.media_type(self.content_type))

    @property
    def is_stream(self) -> bool:
        is_lines = events.media_type(self.content_type) in events.JSON_LINES
        return is_lines or not self.body.lstrip().startswith(b"{")

    def whole(self, protocol: Protocol) -> Fields:
        """The reply as its protocol spells it without streaming. Raises one of `MISSHAPEN`."""
        media = events.media_type(self.content_type)
        if media == events.AWS_FRAMES:
            found = list(events.aws_events(self.body))
        elif media in events.JSON_LINES:
            found = list(events.json_lines(self.body.decode(errors="replace")))
        elif not self.is_stream:
            return fields(json.loads(self.body))
        elif isinstance(chunks := structured(text := self.body.decode(errors="replace")), list):
            # Gemini streams one JSON list, unless it is asked for SSE.
            found = [events.Event("", chunk) for chunk in chunks]
        else:
            found = list(events.sse_events(text))
        if not any(isinstance(event.data, dict) for event in found):
            raise ValueError("the reply holds no event")
        return joined(protocol, found)


class Handler:
    """Takes part in each model call of one trial. Handlers are asked in their order."""

    def before(self, exchange: "Exchange") -> None:
        """May `rewrite` the request, or `answer` or `refuse` it in the model's place."""

    def hearing(self, exchange: "Exchange") -> None:
        """Told of each piece of the reply before the agent is. Raising breaks the reply off."""

    def after(self, exchange: "Exchange") -> None:
        """Told once the call has ended, however it did."""


class Exchange:
    """The code that wraps a library sends `new_body` if there is one, and nothing if there is
    a `given` reply. Otherwise it passes on the model's reply with `receive` and `end`.
    """

    def __init__(self, request: ModelRequest, handlers: Sequence[Handler]) -> None:
        self.request = request
        self.new_body: bytes | None = None
        self.given: ModelReply | None = None
        # Why a handler refused the call. The trial ends with it, whatever the agent makes of it.
        self.refusal: Exception | None = None
        self.call = ModelCall(request.model, requested=request.model)
        self.started = self.last_heard = monotonic()
        # Known once it has ended: the reply, if any came, and what it says, if it was readable.
        self.reply: ModelReply | None = None
        self.said: Transcript | None = None
        # Whether the model gave its whole reply, with no error in it.
        self.is_complete = False
        self._handlers = handlers
        self._head: tuple[int, str] | None = None
        self._chunks: list[bytes] = []
        self._lock = threading.Lock()
        self._has_ended = False

    def begin(self) -> None:
        for handler in self._handlers:
            if self.given is None:
                handler.before(self)

    def rewrite(self, data: Fields) -> None:
        self.request, self.new_body = replace(self.request, data=data), dumps(data).encode()

    def answer(self, reply: ModelReply) -> None:
        self.given = reply

    def refuse(self, reason: Exception) -> None:
        """The agent gets a 400, which no SDK tries again."""
        message = f"pytest-agentgate: {reason}"
        error = {"message": message, "error": {"code": 400, "message": message}}
        self.refusal = reason
        self.answer(ModelReply(400, "application/json", dumps(error).encode()))

    @property
    def is_waiting(self) -> bool:
        """Whether nothing at all has come back yet."""
        return self._head is None and not self._has_ended

    @property
    def succeeded(self) -> bool:
        return self.reply is not None and 200 <= self.reply.status < 300

    def receive_head(self, status: int, content_type: str | None) -> None:
        self._head, self.last_heard = (status, content_type or ""), monotonic()

    def receive(self, chunk: bytes) -> None:
        if not self._has_ended:
            self._chunks.append(chunk)
            self.last_heard = monotonic()
            for handler in self._handlers:
                try:
                    handler.hearing(self)
                except Exception:
                    self.end()
                    raise

    @property
    def body_so_far(self) -> bytes:
        return b"".join(self._chunks)

    def calls_so_far(self) -> list[ToolCall]:
        """The tool calls that the reply has begun to ask for."""
        try:
            reply = ModelReply(*self._head or (0, ""), self.body_so_far)
            said = read_reply(reply.whole(self.request.protocol))
        except MISSHAPEN:
            return []
        return [step.call for step in said.steps if step.call] if said else []

    def receive_whole(self, status: int, content_type: str | None, body: bytes) -> None:
        self.receive_head(status, content_type)
        self.receive(body)
        self.end()

    def passing(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        """Hands each piece of a stream on as it comes."""
        try:
            for chunk in chunks:
                self.receive(chunk)
                yield chunk
        finally:
            self.end()

    async def passing_async(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        try:
            async for chunk in chunks:
                self.receive(chunk)
                yield chunk
        finally:
            self.end()
            if close := getattr(chunks, "aclose", None):
                await close()

    def end(self) -> None:
        """Nothing more will come. Only the first call counts."""
        with self._lock:
            if self._has_ended:
                return
            self._has_ended = True
            if self._head:
                self.reply = ModelReply(*self._head, b"".join(self._chunks))
                self._read(self.reply)
            for handler in self._handlers:
                handler.after(self)
            # Each request repeats the whole conversation, so keeping them would be quadratic.
            self.request, self.new_body, self._chunks = replace(self.request, data={}), None, []

    def _read(self, reply: ModelReply) -> None:
        call, protocol = self.call, self.request.protocol
        if call.latency is None:
            call.latency = round(self.last_heard - self.started, 4)
        if not self.succeeded:
            return
        try:
            content = reply.whole(protocol)
            self.said = read_reply(content)
        except MISSHAPEN:
            return
        if not self.said:
            return
        counted = self.said.model_calls[-1] if self.said.model_calls else ModelCall()
        call.model = counted.model or call.model
        call.input_tokens, call.output_tokens = counted.input_tokens, counted.output_tokens
        # A whole reply of Responses may say that it is only queued.
        must_say_so = reply.is_stream or "status" in content
        self.is_complete = not content.get("error") and (
            has_ended(protocol, content) or not must_say_so
        )
