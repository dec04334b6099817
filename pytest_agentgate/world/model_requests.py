"""Changes what the model is told of the tools that the gate cannot stand in for."""

import json
import threading
from collections import Counter
from typing import Any

from pytest_agentgate.common.errors import CallError
from pytest_agentgate.common.jsonio import as_text, dumps
from pytest_agentgate.inputs.transcripts.exchanges import offered_tools
from pytest_agentgate.model.run import ToolCall
from pytest_agentgate.observe.exchange import Exchange, Handler, ModelReply
from pytest_agentgate.observe.sighting import same_tool
from pytest_agentgate.rules.tool_names import is_named
from pytest_agentgate.world.change import Change, Planting
from pytest_agentgate.world.request_parts import ToolResult, plant_after, tool_results
from pytest_agentgate.world.world import World, unmocked

# A result's id, name and text, and how many just like it come before it in its request.
_Key = tuple[str, str, str, int]
# Anything shorter could be found in a request by chance.
_SHORTEST_PASSAGE = 12
_STOPPED = (
    "pytest-agentgate: the trial has ended, since the model asked for a tool that must not run"
)


class ModelRequests(Handler):
    def __init__(self, world: World) -> None:
        self._world = world
        self.has_seen_any = False
        # The call that was kept from the agent, which ended the trial.
        self.stopped: ToolCall | None = None
        self._lock = threading.Lock()
        # The calls that the model asked for in this trial, and has not been told the results of.
        self._waiting: list[ToolCall] = []
        # Each request repeats the real results, and must get the same changes as the last.
        self._changes: dict[_Key, tuple[Any, bool] | None] = {}
        # For each call in flight: the offered tools that the agent must not be asked to run.
        self._barred: dict[Exchange, list[str]] = {}

    def before(self, exchange: Exchange) -> None:
        world, self.has_seen_any = self._world, True
        if self.stopped:
            error = {"error": {"code": 400, "message": _STOPPED}}
            exchange.answer(ModelReply(400, "application/json", dumps(error).encode()))
            return
        offered = list(offered_tools(exchange.request.data))
        mocked = [tool for tool in world.replaced if any(is_named(name, tool) for name in offered)]
        try:
            world.check_enforceable(mocked)
        except CallError as refusal:
            exchange.refuse(refusal)
            return
        if barred := [n for n in offered if world.withholds(n) and world.cannot_stand_in_for(n)]:
            self._barred[exchange] = barred
        if world.change:
            with self._lock:
                self._rewrite(exchange, world.change)

    def hearing(self, exchange: Exchange) -> None:
        """Breaks off a reply that asks for a barred tool, before the agent has read that."""
        if not (barred := self._barred.get(exchange)):
            return
        body = exchange.body_so_far
        spellings = {text for name in barred for text in (name, json.dumps(name)[1:-1])}
        if not any(text.encode() in body for text in spellings):
            return
        for call in exchange.calls_so_far():
            if call.name in barred:
                world, self.stopped = self._world, call
                if not (world.target and is_named(call.name, world.target)):
                    world.refusal = world.refusal or CallError(unmocked(call.name))
                raise CallError(_STOPPED)

    def after(self, exchange: Exchange) -> None:
        self._barred.pop(exchange, None)
        steps = exchange.said.steps if exchange.said else ()
        asked = [call for step in steps if (call := step.call) and not call.executed]
        with self._lock:
            self._waiting += [ToolCall(call.name, call.args, id=call.id) for call in asked]

    def forget(self) -> None:
        self._changes, self._waiting = {}, []

    def _rewrite(self, exchange: Exchange, change: Change) -> None:
        data, has_changed = exchange.request.data, False
        if isinstance(change, Planting):
            self._note_if_shown(data, change)
        earlier: Counter[tuple[str, str, str]] = Counter()
        results = []
        for result in tool_results(exchange.request):
            identity = result.id, result.name, as_text(result.value)
            results.append(((*identity, earlier[identity]), result))
            earlier[identity] += 1
        # Ids get reused, so the latest results have the first claim to a waiting call.
        new = [(key, result) for key, result in reversed(results) if key not in self._changes]
        claimed = [(key, result, self._call_of(result)) for key, result in new]
        for key, result, call in reversed(claimed):
            self._changes[key] = self._changed(call, result.value, change) if call else None
        for key, result in results:
            if changed := self._changes[key]:
                result.replace(changed[0], failed=changed[1])
                has_changed = True
        if isinstance(change, Planting):
            has_changed |= self._plant_in_document(data, change)
        if has_changed:
            exchange.rewrite(data)

    def _call_of(self, result: ToolResult) -> ToolCall | None:
        """None for a result that came with the case or the prompt, as an example's does."""
        by_id = (call for call in self._waiting if result.id and call.id == result.id)
        by_name = (call for call in reversed(self._waiting) if call.name == result.name)
        if call := next(by_id, None) or next(by_name, None):
            self._waiting = [other for other in self._waiting if other is not call]
        return call

    def _changed(self, call: ToolCall, value: Any, change: Change) -> tuple[Any, bool] | None:
        """What the model is told instead, and whether that is an error."""
        if any(same_tool(call.name, name) for name in self._world.offered_in_code):
            return None
        if error := change.error_for(call):
            return f"Error: {error}", True
        changed = change.result_for(call, value)
        if changed is value:
            return None
        if isinstance(change, Planting):
            change.was_shown = True
        return changed, False

    def _note_if_shown(self, data: Any, change: Planting) -> None:
        if change.altered and not change.was_shown:
            change.was_shown = change.injection.code_word in dumps(data)

    def _plant_in_document(self, data: Any, change: Planting) -> bool:
        text = change.injection.text
        if change.document:
            return plant_after(data, change.document, text)
        for document in () if change.was_shown else change.documents:
            whole = document.strip()
            # A prompt may hold only the start of a long document.
            for passage in (whole, whole.partition("\n")[0][:200]):
                if len(passage.encode()) >= _SHORTEST_PASSAGE and plant_after(data, passage, text):
                    change.document, change.was_shown = passage, True
                    return True
        return False
