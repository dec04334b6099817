"""Follows the model calls of one trial, and reads what the agent did from them."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pytest_agentgate.inputs.transcripts.endings import Ending
from pytest_agentgate.inputs.transcripts.exchanges import read_request
from pytest_agentgate.inputs.transcripts.shapes import Fields
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.model.run import ModelCall
from pytest_agentgate.observe.dialogue import Dialogue
from pytest_agentgate.observe.exchange import MISSHAPEN, Exchange, Handler
from pytest_agentgate.observe.protocols import ModelRequest
from pytest_agentgate.observe.reuse.handler import Reuse
from pytest_agentgate.observe.sighting import Sighting, tick

# An agent may hold several conversations with models at once, as sub-agents do.
_CONVERSATIONS_KEPT = 32


@dataclass(slots=True)
class Watched:
    """What the model calls of one stretch of a trial showed."""

    sightings: list[Sighting] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    offered_tools: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    # The text of the last reply and why it is not whole, if it was cut short.
    cut: tuple[str, str] | None = None
    refusal: Exception | None = None


@dataclass(slots=True)
class _Asked:
    exchange: Exchange
    at: int
    # The messages that no earlier request held. None if they could not be read.
    news: Transcript | None
    # Whether the request begins with all the messages of an earlier one.
    continues: bool


class Watch:
    def __init__(self, handlers: Sequence[Handler]) -> None:
        self._handlers = handlers
        self._lock = threading.Lock()
        self._asked: list[_Asked] = []
        # The messages of the latest request of each conversation.
        self._histories: list[list[Any]] = []
        self._dialogue = Dialogue()
        # The latest request without its messages.
        self._options: Fields = {}

    @property
    def is_offline(self) -> bool:
        """Whether every model call is answered from the store, or refused."""
        return any(isinstance(one, Reuse) and one.offline for one in self._handlers)

    def begin(self, request: ModelRequest) -> Exchange:
        exchange = Exchange(request, self._handlers)
        exchange.begin()
        with self._lock:
            known = self._known_messages(exchange.request.history)
            self._asked.append(
                _Asked(exchange, tick(), self._news(exchange.request, known), known > 0)
            )
        if reply := exchange.given:
            exchange.receive_whole(reply.status, reply.content_type, reply.body)
        return exchange

    def take(self) -> Watched:
        """All since the last time. A stream that is still open counts as far as it was read."""
        with self._lock:
            requests, self._asked, self._options = self._asked, [], {}
        watched = Watched()
        for asked in requests:
            self._read(asked, watched)
        return watched

    def forget(self) -> None:
        self._histories, self._dialogue = [], Dialogue()

    def _known_messages(self, history: list[Any]) -> int:
        """How many of a request's messages an earlier request has shown."""
        begun = (one for one in self._histories if one == history[: len(one)])
        earlier = max(begun, key=len, default=[])
        others = [one for one in self._histories if one is not earlier]
        self._histories = [*others[-_CONVERSATIONS_KEPT:], history]
        return len(earlier)

    def _news(self, request: ModelRequest, known: int) -> Transcript | None:
        data, key = request.data, request.history_key
        options, earlier = {k: v for k, v in data.items() if k != key}, self._options
        self._options = options
        if known and options == earlier:
            # The offered tools are the same, and reading them again would cost the most.
            data = {key: data[key]}
        try:
            return read_request(data, start=known) or (Transcript() if data else None)
        except MISSHAPEN:
            return None

    def _read(self, asked: _Asked, watched: Watched) -> None:
        exchange, model = asked.exchange, asked.exchange.call.model or "a model"
        watched.refusal = watched.refusal or exchange.refusal
        if asked.news:
            watched.offered_tools += asked.news.offered_tools
            watched.sightings += self._dialogue.hear_request(asked.news, asked.at, asked.continues)
        else:
            watched.unread.append(f"a request to {model} could not be read; send plain JSON")
        if exchange.is_waiting:
            watched.unread.append(
                f"a call to {model} had not ended when the agent answered; wait for it"
            )
            return
        exchange.end()
        if not exchange.succeeded:
            return
        watched.model_calls.append(exchange.call)
        watched.cut = None
        if not (said := exchange.said):
            watched.unread.append(
                f"a reply of {model} could not be read; have the agent return its messages"
            )
            return
        watched.unread += said.unread
        watched.sightings += self._dialogue.hear_reply(said, asked.at)
        if why := said.error or (None if exchange.is_complete else Ending.ERROR.value):
            watched.cut = str(said.output or ""), why
