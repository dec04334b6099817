"""Gathers the steps of a conversation and sends each tool result to its call."""

from typing import Any

from pytest_agentgate.inputs.transcripts.shapes import amount, fields, first
from pytest_agentgate.inputs.transcripts.steps import new_call, settle
from pytest_agentgate.model.run import Run, Step, StepKind, ToolCall

_TOTAL = ("total_tokens", "total_token_count", "totalTokenCount", "totalTokens")
_PARTS = (
    ("input_tokens", "prompt_tokens", "request_tokens"),
    ("output_tokens", "completion_tokens", "response_tokens"),
    # Anthropic counts these apart from the input.
    ("cache_creation_input_tokens",),
    ("cache_read_input_tokens",),
)


class Transcript:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        # The last thing that the agent said, as text or as a structured value.
        self.output: Any = None
        self.tokens: int | None = None
        self.model: str | None = None
        self.agent: str | None = None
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

    def used(self, usage: Any, model: str = "") -> None:
        self.model = model or self.model
        if (tokens := token_count(usage)) is not None:
            self.tokens = (self.tokens or 0) + tokens

    def run(self, output: Any = None) -> Run:
        asked = next((step.text for step in self.steps if step.kind == "user"), None)
        output = self.output if output is None else output
        return Run(output, self.steps, input=asked, tokens=self.tokens, model=self.model)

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


def token_count(usage: Any) -> int | None:
    if not (data := fields(usage)):
        return None
    if total := amount(first(data, *_TOTAL)):
        return int(total)
    counts = [n for keys in _PARTS if (n := amount(first(data, *keys))) is not None]
    return int(sum(counts)) if counts else None


def _remove_last(values: list[Any], value: Any) -> None:
    """By identity: two calls may well be equal."""
    del values[next(i for i in reversed(range(len(values))) if values[i] is value)]
