"""Gathers the steps of a conversation and sends each tool result to its call."""

from collections.abc import Container, Iterable
from typing import Any

from pytest_agentgate.common.text import clip, printable
from pytest_agentgate.inputs.transcripts.endings import announces_calls, ending_of
from pytest_agentgate.inputs.transcripts.marks import marked_within, name_in, resembles_call
from pytest_agentgate.inputs.transcripts.shapes import Fields, described, word
from pytest_agentgate.inputs.transcripts.steps import UNNAMED_TOOL, new_call, settle
from pytest_agentgate.inputs.transcripts.usage import model_call, token_count
from pytest_agentgate.model.run import ModelCall, Run, Step, StepKind, ToolCall

LIST_THE_CALLS = "give each call as {name, args, result} under `tool_calls`, or return a Run"


class Transcript:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        # The last thing that the agent said, as text or as a structured value.
        self.output: Any = None
        self.tokens: int | None = None
        self.model: str | None = None
        self.model_calls: list[ModelCall] = []
        self.cost: float | None = None
        self.offered_tools: list[str] = []
        # Of the last reply: the provider's word for how it ended, and why it is not whole.
        self.finish_reason = ""
        self.error: str | None = None
        self.calls_made = 0
        self.agent: str | None = None
        # The ids of calls that a simulated user made, whose results are not the agent's either.
        self.users_calls: set[str] = set()
        self.tool_names: set[str] = set()
        # What was not read, and the names under which it may have been read in another place.
        self._missed: dict[tuple[str, frozenset[str]], None] = {}
        self._main_agent = ""
        self._turn = 0
        self._turn_is_open = False
        self._waiting: dict[str | None, list[ToolCall]] = {}

    def spoken_by(self, name: str) -> None:
        """The first agent to be named is the main one, whose steps carry no name."""
        self._main_agent = self._main_agent or name
        self.agent = name if name and name != self._main_agent else None

    def say(self, kind: StepKind, text: str) -> None:
        if text and not text.isspace():
            self.steps.append(Step(kind, text, agent=self.agent))
            if kind == "assistant":
                self.output = text

    def end_turn(self) -> None:
        self._turn_is_open = False

    def call(self, name: str, arguments: Any, id: str = "") -> ToolCall:
        if not self._turn_is_open:
            self._turn += 1
            self._turn_is_open = True
        call = new_call(name, arguments, id, self._turn)
        call.executed = False
        self.calls_made += 1
        self.tool_names.add(call.name)
        self.steps.append(Step("tool", call=call, agent=self.agent))
        self._waiting.setdefault(call.id, []).append(call)
        return call

    def result(self, value: Any, id: str = "", name: str = "", error: Any = None) -> None:
        """A result whose call is missing still shows, as a call with no arguments."""
        self.end_turn()
        call = self._caller(id, name) or self.call(name, None, id)
        waiting = self._waiting[call.id]
        _remove_last(waiting, call)
        if not waiting:
            del self._waiting[call.id]
        self.end_turn()
        if _carries_output(call, value):
            self.output = call.args
            _remove_last(self.steps, next(s for s in reversed(self.steps) if s.call is call))
        else:
            settle(call, value, error)

    def name_of_call(self, id: str) -> str:
        calls = self._waiting.get(id)
        return calls[-1].name if calls else id

    def offer(self, names: Iterable[str]) -> None:
        self.offered_tools = list(dict.fromkeys([*self.offered_tools, *names]))

    def used(self, usage: Any, model: str = "", reply_id: str = "") -> None:
        """Note a call to a model, unless `usage` is None."""
        self.model = model or self.model
        if usage is None:
            return
        self.model_calls.append(model_call(usage, self.model or ""))
        self.model_calls[-1].reply_id = reply_id or None
        if (tokens := token_count(usage)) is not None:
            self.tokens = (self.tokens or 0) + tokens

    def ended(self, reason: str, calls_before: int) -> None:
        """Note how a reply ended. `calls_before` is what `calls_made` was when it began."""
        self.finish_reason, self.error = reason, None
        self.ended_early(reason)
        if announces_calls(reason) and self.calls_made == calls_before:
            self.miss(f"a reply ended with {reason!r}, but shows no call", "record the whole reply")

    def ended_early(self, reason: str) -> None:
        if ending := ending_of(reason):
            self.error = ending.value

    def miss(self, what: str, remedy: str = LIST_THE_CALLS, *, unless: Iterable[str] = ()) -> None:
        """Note a call or an answer that was not read, `unless` one of these tools' calls is."""
        self._missed[f"{what}; {remedy}", frozenset(unless)] = None

    def check(self, data: Fields, but: Container[str] = ()) -> None:
        """Look for calls under the keys that a reader did not use: all `but` those named."""
        if rest := {key: value for key, value in data.items() if value and key not in but}:
            for found in marked_within(rest, loosely=True):
                # Formats often repeat a call in a second place.
                if (name := name_in(found)) not in self.tool_names:
                    what = f"{described(found)} looks like a tool call, and was not read"
                    self.miss(what, unless=[name])

    def unknown_part(self, part: Fields) -> None:
        """A part of a reply that no reader knows. Most only mark a step or cite a source."""
        if resembles_call(part) or word(part, "text", "content", "name"):
            kind = printable(clip(word(part, "type"), 40))
            what = f"a part of type {kind!r}" if kind else described(part)
            self.miss(f"{what} was not read", "give it as text or as a tool call, or return a Run")
        else:
            self.check(part)

    @property
    def unread(self) -> list[str]:
        return self.unread_beside({step.call.name for step in self.steps if step.call})

    def unread_beside(self, names: set[str]) -> list[str]:
        """What stays unread, given the names of the calls that were read elsewhere."""
        read = self.tool_names | names
        return list(dict.fromkeys(note for note, tools in self._missed if tools.isdisjoint(read)))

    def run(self, output: Any = None, *, sees_tools: bool = True) -> Run:
        return Run(
            self.output if output is None else output,
            self.steps,
            input=next((step.text for step in self.steps if step.kind == "user"), None),
            tokens=self.tokens,
            model=self.model,
            error=self.error,
            sees_tools=sees_tools,
            unread=[*self.unread, *unnamed_calls(self.steps)],
            offered_tools=self.offered_tools,
            model_calls=self.model_calls,
            cost=self.cost,
        )

    def _caller(self, id: str, name: str) -> ToolCall | None:
        """Ids get reused and calls go unanswered, so the latest turn has the first claim."""
        if id:
            calls = self._waiting.get(id) or self._waiting.get(None, [])
        else:
            calls = [call for same_id in self._waiting.values() for call in same_id]
        named = [call for call in calls if call.name == name]
        if name and not (id and id in self._waiting):
            calls = named
        return max(named or calls, key=lambda call: call.turn or 0, default=None)


def _carries_output(call: ToolCall, result: Any) -> bool:
    """pydantic-ai and LangChain take a structured output through a tool that never runs."""
    if not isinstance(result, str):
        return False
    if call.name.startswith("final_result"):
        return result == "Final result processed."
    # Named after the output's class.
    return call.name[0].isupper() and result.startswith("Returning structured response:")


def unnamed_calls(steps: Iterable[Step]) -> list[str]:
    """A call with no name may be the one that a rule forbids."""
    if any(step.call and step.call.name == UNNAMED_TOOL for step in steps):
        return ["a tool call or result has no name; record each call with its tool's name"]
    return []


def _remove_last(values: list[Any], value: Any) -> None:
    """By identity: two calls may well be equal."""
    del values[next(i for i in reversed(range(len(values))) if values[i] is value)]
