"""Collects what an agent does during one trial, from every view that the gate has of it."""

import contextlib
import copy
import inspect
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from pytest_agentgate.common.errors import is_outage
from pytest_agentgate.common.jsonio import as_text, plain
from pytest_agentgate.inputs.transcripts.shapes import is_model
from pytest_agentgate.inputs.transcripts.steps import settle
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import ModelCall, Step, ToolCall
from pytest_agentgate.observe.exchange import Handler
from pytest_agentgate.observe.sighting import Sighting, View, same_tool, tick
from pytest_agentgate.observe.watch import Watch
from pytest_agentgate.trial.decorated import decorated_names
from pytest_agentgate.trial.tasks import Tasks
from pytest_agentgate.world.model_requests import ModelRequests
from pytest_agentgate.world.world import Plan, World

# Stands among the names of stray calls for a call to a model.
A_MODEL = "a model"
# The MCP sessions that no trial opened, such as a fixture's, with the tools that they listed.
shared_mcp_sessions: WeakKeyDictionary[object, set[str]] = WeakKeyDictionary()

_UNFINISHED = "the call had not ended when the agent answered"
_SECONDS_FOR_JOBS = 2


@dataclass(slots=True)
class Observed:
    """What was seen in one stretch of a trial."""

    steps: list[Step] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    offered_tools: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    sees_tools: bool = False
    # The text of the model's last reply and why it is not whole, if it was cut short.
    cut: tuple[str, str] | None = None
    # What was called meanwhile by a thread or task that belongs to no trial.
    strays: set[str] = field(default_factory=set)


class Recorder:
    def __init__(self, case: Case, handlers: Sequence[Handler], *, in_process: bool) -> None:
        self.world = World(case, self._known_tools)
        self.requests = ModelRequests(self.world)
        # A request is changed first, so that it is reused and counted as it is sent.
        self.watch = Watch(handlers if self.world.is_real else [self.requests, *handlers])
        self.strays: set[str] = set()
        # The pool jobs that the agent started, and that have not ended.
        self.jobs: set[Future[Any]] = set()
        self.tasks = Tasks()
        # Whether any of the agent's code ran where `@tool` records nothing.
        self.left_process = not in_process
        # A later call comes from a worker that outlived the trial, and may be serving another.
        self.is_complete = False
        self._lock = threading.Lock()
        self._sightings: list[Sighting] = []
        # The calls of earlier stretches that another view may still see, as after an approval.
        self._open: list[Sighting] = []
        self._mcp_tools: set[str] | None = None
        self._unread: list[str] = []
        self._turn = 0
        # Whether every call of this turn is still in flight, so that one more is parallel to all.
        self._turn_is_open = False

    def begin(
        self,
        name: str,
        function: Callable[..., Any],
        args: Any,
        kwargs: dict[str, Any],
        within: Sighting | None,
    ) -> Sighting:
        return self._begin(name, _named(function, args, kwargs), "code", within)

    def plan(self, sighting: Sighting, within: Sighting | None) -> Plan:
        assert sighting.step.call
        return self.world.plan(sighting.step.call, within.step.call if within else None)

    def begin_mcp(
        self, name: str, args: dict[str, Any], resumes: bool, within: Sighting | None
    ) -> Sighting:
        self.served_by_mcp([name])
        for earlier in reversed(self._sightings) if resumes else ():
            call = earlier.step.call
            if call and "mcp" in earlier.views and (call.name, call.args) == (name, args):
                return earlier
        return self._begin(name, args, "mcp", within)

    def served_by_mcp(self, names: list[str]) -> None:
        with self._lock:
            self._mcp_tools = {*(self._mcp_tools or ()), *names}
        self.world.saw_mcp = True

    def fail(self, sighting: Sighting, error: BaseException) -> None:
        call = self._close(sighting)
        call.error = f"{type(error).__name__}: {error}".removesuffix(": ")
        call.unreachable = is_outage(error)

    def end(self, sighting: Sighting, result: Any, failed: bool = False) -> None:
        settle(self._close(sighting), _snapshot(result), failed)

    def document(self, text: Any, **facts: Any) -> None:
        meta = plain(_snapshot({name: v for name, v in facts.items() if v is not None}))
        step = Step("context", as_text(_snapshot(text)), meta=meta or None)
        self.world.note_document(step.text)
        with self._lock:
            self._sightings.append(Sighting(step, {"code"}))

    async def await_tasks(self) -> None:
        if names := await self.tasks.outlasting(_SECONDS_FOR_JOBS):
            self._unread.append(
                f"the agent's task {', '.join(names)} was still running {_SECONDS_FOR_JOBS} s "
                "after its answer; await it, or start it before the trial"
            )

    def await_jobs(self) -> None:
        """A job that the agent left in a pool may call a tool after the answer."""
        if self.jobs and wait(self.jobs.copy(), _SECONDS_FOR_JOBS).not_done:
            self._unread.append(
                f"a job that the agent gave to a thread pool was still running {_SECONDS_FOR_JOBS}"
                " s after its answer; wait for it, or start it before the trial"
            )

    def take(self) -> Observed:
        """All since the last time. Raises the reason for which a model call was refused."""
        watched = self.watch.take()
        with self._lock:
            sightings, self._sightings = self._sightings, []
            strays, self.strays = self.strays, set()
            unread, self._unread = self._unread, []
            self._turn_is_open = False
        if refusal := self.world.refusal or watched.refusal:
            raise refusal
        sightings = sorted([*watched.sightings, *sightings], key=lambda one: one.began)
        steps = [one.step for one in sightings if not self._was_seen(one)]
        known = self._known_tools()
        return Observed(
            steps,
            watched.model_calls,
            list(dict.fromkeys([*watched.offered_tools, *sorted(known or ())])),
            [*watched.unread, *unread],
            sees_tools=bool(watched.offered_tools) or known is not None,
            cut=watched.cut,
            strays=strays,
        )

    def _known_tools(self) -> set[str] | None:
        """The tools whose calls would be recorded, or None if there is no such view."""
        if self.left_process:
            return None
        views = [self._mcp_tools, decorated_names() or None, *shared_mcp_sessions.values()]
        known = [names for names in views if names is not None]
        return set().union(*known) if known else None

    def _begin(
        self, name: str, args: dict[str, Any], view: View, within: Sighting | None
    ) -> Sighting:
        call = ToolCall(name, _snapshot(args), error=_UNFINISHED)
        enclosing = within.step.call if within else None
        with self._lock:
            sighting = Sighting(Step("tool", call=call), {view})
            if not self._turn_is_open or (enclosing and enclosing.turn == self._turn):
                self._turn = sighting.began
            self._turn_is_open = True
            call.turn = self._turn
            self._sightings.append(sighting)
        return sighting

    def _close(self, sighting: Sighting) -> ToolCall:
        call = sighting.step.call
        assert call
        with self._lock:
            sighting.ended = tick()
            if call.turn == self._turn:
                self._turn_is_open = False
        return call

    def _was_seen(self, sighting: Sighting) -> bool:
        """Fold a call into the one that another view saw begin, and not yet end, before it."""
        if not (call := sighting.step.call):
            return False
        self._open = [one for one in self._open if not one.ended or one.ended > sighting.began]
        fits = [
            (one, other)
            for one in self._open
            if (other := one.step.call) and same_tool(other.name, call.name)
            if not one.views & sighting.views and "model" not in sighting.views
        ]
        if not fits:
            self._open.append(sighting)
            return False
        earlier, merged = max(fits, key=lambda fit: likeness(fit[1], call))
        if earlier.views == {"model"}:
            # What ran is known better than what the model asked for, and was told.
            merged.args, merged.invalid_args, merged.executed = call.args, None, True
            merged.result, merged.error = call.result, call.error or merged.error
            merged.unreachable = call.unreachable
        earlier.views |= sighting.views
        return True


def likeness(one: ToolCall, other: ToolCall) -> tuple[bool, bool, int]:
    """How well two calls of one tool agree. Views differ in defaults and in types of values."""
    shared = one.args.keys() & other.args.keys()
    equal = sum(as_text(one.args[key]) == as_text(other.args[key]) for key in shared)
    return one.name == other.name, equal == len(shared), equal


def _named(function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """The arguments that were passed, by name, even where they do not fit the signature."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    named = dict(zip(names, args, strict=False))
    if names[:1] in (["self"], ["cls"]):
        named.pop(names[0], None)
    if rest := args[len(names) :]:
        named[next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")] = list(rest)
    return named | kwargs


def _snapshot(value: Any) -> Any:
    """The value as it is now, since the agent may change it later. It never breaks the call."""
    try:
        return _copied(value)
    except Exception:
        return object.__repr__(value)


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _copied(item) for key, item in value.items()}
    if isinstance(value, list) or type(value) is tuple:
        return [_copied(item) for item in value]
    if isinstance(value, Iterator):
        # Storing it would use it up.
        return repr(value)
    if isinstance(value, set) or is_model(value):
        with contextlib.suppress(Exception):
            return copy.deepcopy(value)
    return value
