"""Answers one trial's model calls from the store, and adds the replies that it lacks."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from pytest_agentgate.common.errors import CallError
from pytest_agentgate.common.http import is_loopback
from pytest_agentgate.common.jsonio import digest, dumps
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.observe.exchange import Exchange, Handler, ModelReply
from pytest_agentgate.observe.protocols import ModelRequest, Protocol
from pytest_agentgate.observe.reuse.differences import first_difference
from pytest_agentgate.observe.reuse.entries import Entry, entry_id, entry_line, read_entries
from pytest_agentgate.observe.reuse.matching import Canonical, Canonicaliser
from pytest_agentgate.observe.reuse.store import Store

# How many earlier requests are searched for the one that a request continues.
_LOOK_BACK = 32


class TrialName(NamedTuple):
    suite: str
    case: str
    number: int

    @property
    def digest(self) -> str:
        return digest(*self, length=20)


class Reuse(Handler):
    """A reply belongs to one trial, one request, and one occurrence of that request."""

    def __init__(
        self,
        store: Store,
        settings: Settings,
        trial: TrialName,
        is_off: Callable[[], bool],
        original: TrialName | None = None,
    ) -> None:
        """A derived case begins as its `original` does, and so may take that trial's replies."""
        self._names = [trial, original] if original else [trial]
        self._store, self.offline, self._trial = store, settings.offline, trial
        self._is_off = is_off
        self._canonicaliser = Canonicaliser(settings.volatile)
        self._lock = threading.Lock()
        self._stored: dict[tuple[Any, ...], list[Entry]] | None = None
        self._requests: list[Canonical] = []
        # The occurrences of each request that have a reply, or are waiting for one.
        self._taken: dict[tuple[Any, ...], set[int]] = {}
        self._live: dict[Exchange, tuple[Canonical, int]] = {}
        self._file: Path | None = None
        self._written: list[Canonical] = []
        self._last_ended = 0.0
        self._asked = 0
        self._has_missed = False
        self._saved_seconds = 0.0
        self._first_difference: str | None = None
        # The differences of the live calls, to store with their replies.
        self._differences: dict[Canonical, str] = {}
        # The reused replies that were stored with one.
        self._once_differed: list[Entry] = []

    def before(self, exchange: Exchange) -> None:
        if self._is_off() or not exchange.request.data:
            self._refuse_offline(exchange, "this request cannot be answered from the store")
            return
        with self._lock:
            request = self._canonical(exchange.request)
            self._asked += 1
            taken = self._taken.setdefault(key := request.key, set())
            taken.add(repeat := next(n for n in range(len(taken) + 1) if n not in taken))
            found = [entry for entry in self._entries().get(key, ()) if entry.repeat == repeat]
            if entry := next(filter(self._is_usable_for(exchange.request), found), None):
                call = exchange.call
                call.reused, call.reply_id, call.latency = True, entry.id, entry.seconds
                self._saved_seconds += entry.waited
                if entry.difference:
                    self._once_differed.append(entry)
                exchange.answer(entry.reply)
                return
            self._live[exchange] = request, repeat
            if not self._has_missed:
                self._has_missed = True
                self._first_difference = self._explain(request, found)
        why = self._first_difference or "the store holds no request of this case and trial"
        self._refuse_offline(exchange, why)

    def after(self, exchange: Exchange) -> None:
        with self._lock:
            if not (live := self._live.pop(exchange, None)):
                return
            request, repeat = live
            if not (exchange.reply and exchange.is_complete):
                # The agent's next attempt takes its place.
                self._taken.get(request.key, set()).discard(repeat)
            elif _holds_secret(exchange.reply, exchange.request.protocol):
                self._store.note("a model's reply held a secret, and was not stored for reuse")
            else:
                self._keep(exchange, exchange.reply, request, repeat)

    def take(self) -> tuple[float, str | None]:
        """Since the last time: the seconds that reuse saved, and the first request's difference."""
        difference = self._first_difference
        if self._once_differed and not difference:
            # The newest is that of the latest change.
            newest = max(self._once_differed, key=lambda entry: entry.at)
            difference = f"when it was stored, {newest.difference}"
        taken, self._once_differed = (self._saved_seconds, difference), []
        self._saved_seconds, self._first_difference, self._has_missed = 0.0, None, False
        return taken

    def release(self) -> None:
        """Let go of the requests, of which a session's worth would fill the memory."""
        with self._lock:
            self._stored, self._requests, self._written, self._file = None, [], [], None
            self._taken, self._differences = {}, {}

    def _canonical(self, request: ModelRequest) -> Canonical:
        history = request.history
        options = {k: v for k, v in request.data.items() if k != request.history_key}
        begun = (one for one in reversed(self._requests) if _begins(history, one))
        earlier = next(begun, None)
        news = history[len(earlier.messages) :] if earlier else history
        canonical = self._canonicaliser.request(redact(request.path), options, news, earlier)
        self._requests = [*self._requests[-_LOOK_BACK:], canonical]
        return canonical

    def _entries(self) -> dict[tuple[Any, ...], list[Entry]]:
        """Of several replies to one request the oldest stands, so that no rerun can undo it."""
        if self._stored is None:
            self._stored = {}
            for name in self._names:
                entries = (
                    entry
                    for path in self._store.files_of(name.digest)
                    for entry in read_entries(self._store, path, self._canonicaliser)
                )
                for entry in sorted(entries, key=lambda entry: entry.at):
                    self._stored.setdefault(entry.request.key, []).append(entry)
        return self._stored

    def _is_usable_for(self, request: ModelRequest) -> Callable[[Entry], bool]:
        """A fork may not know the provider's address, so offline it is not compared."""
        host = _host(request)
        return lambda entry: not entry.is_expired and (self.offline or entry.host == host)

    def _explain(self, request: Canonical, same: list[Entry]) -> str | None:
        which = f"request {self._asked}"
        if same and same[-1].is_expired:
            return f"the stored reply to {which} is over {self._store.days:g} days old"
        if same:
            return f"the stored reply to {which} came from another host, {same[-1].host}"
        stored = (entries[-1].request for entries in self._entries().values())
        if not (difference := first_difference(request, stored)):
            return None
        text = f"{which} differs from the nearest stored one {difference.text}"
        self._differences[request] = text
        if difference.pattern:
            advice = f"if that cannot matter, declare it: --gate-volatile '{difference.pattern}'"
            self._store.note(f"requests went live because a date or an id differs; {advice}")
            text += f"\n{advice}"
        return text

    def _refuse_offline(self, exchange: Exchange, why: str) -> None:
        if self.offline:
            remedy = "run once without --gate-offline"
            exchange.refuse(CallError(f"the store has no reply to a model call; {remedy}: {why}"))

    def _keep(self, exchange: Exchange, reply: ModelReply, request: Canonical, repeat: int) -> None:
        number = len(self._written)
        call = exchange.call
        used = [call.requested or call.model, call.input_tokens, call.output_tokens]
        facts: dict[str, Any] = {"n": number, "used": used}
        if self._file is None:
            self._file = self._store.new_file(self._trial.digest)
            facts["trial"] = [
                redact(self._trial.suite),
                redact(self._trial.case),
                self._trial.number,
            ]
        seconds = round(call.latency or 0.0, 3)
        overlap = max(0.0, self._last_ended - exchange.started)
        self._last_ended = max(self._last_ended, exchange.last_heard)
        waited = max(0.0, round(seconds - overlap, 3))
        name, host = entry_id(self._file, number), _host(exchange.request)
        entry = Entry(name, self._store.now, host, request, repeat, reply, seconds, waited)
        entry.difference = self._differences.pop(request, None)
        recent = list(enumerate(self._written))[-_LOOK_BACK:]
        begun = (
            (place, one)
            for place, one in reversed(recent)
            if request.messages[: len(one.messages)] == one.messages
        )
        self._store.append(self._file, entry_line(self._store, entry, facts, next(begun, None)))
        self._written.append(request)
        call.reply_id = name


def _begins(history: list[Any], earlier: Canonical) -> bool:
    return [piece.value for piece in earlier.messages] == history[: len(earlier.messages)]


def _host(request: ModelRequest) -> str:
    return "localhost" if is_loopback(request.host) else redact(request.host)


def _holds_secret(reply: ModelReply, protocol: Protocol) -> bool:
    """A masked reply would pass a check for leaks that the real one failed."""
    texts = (reply.body.decode(errors="replace"), dumps(reply.whole(protocol)))
    return any(redact(text) != text for text in texts)
