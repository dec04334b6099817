"""Joins the agent's replies into the run of one trial."""

import copy
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_agentgate.agents.script import is_message_list
from pytest_agentgate.common.errors import CallError
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.model.run import Run, Step


@dataclass(frozen=True, slots=True)
class Turn:
    """What the agent is asked."""

    # The case's input or, in a conversation, the user's newest message.
    input: Any
    # All that was said, ending in `input`.
    messages: list[Any]
    conversation_id: str
    in_conversation: bool


@dataclass(frozen=True, slots=True)
class Reply:
    # The answer as it came, which `to_run` has yet to read.
    value: Any
    seconds: float
    # What `@tool` and `retrieved` reported.
    recorded: Sequence[Step] = ()
    # A tool that was called meanwhile, by this trial or another.
    stray: str | None = None


def only_turn(input: Any) -> Turn:
    messages = input if is_message_list(input) else [_from_user(input)]
    return Turn(input, messages, uuid.uuid4().hex, in_conversation=False)


def only_run(reply: Reply, run: Run) -> Run:
    steps = _with_recorded(run.steps, reply) if reply.recorded or reply.stray else run.steps
    return replace(run, steps=steps, latency=_latency(reply, run))


class Conversation:
    def __init__(self, history: list[Any], earlier: list[Step]) -> None:
        """`earlier` holds the steps of the messages in `history`."""
        self.id = uuid.uuid4().hex
        # What a user would see: no tool call, thought or system prompt.
        self.spoken = [step for step in earlier if step.kind in ("user", "assistant")]
        self.turns = 0
        self._messages, self._steps = list(history), list(earlier)
        self._last = Run()
        self._seconds, self._tokens = 0.0, list[int]()
        # The number of messages in the last result, and its tokens.
        self._counted = 0, 0

    def say(self, input: Any) -> Turn:
        self.turns += 1
        self._messages.append(_from_user(input))
        self._steps.append(Step("user", as_text(input)))
        self.spoken.append(self._steps[-1])
        return Turn(input, list(self._messages), self.id, in_conversation=True)

    def hear(self, reply: Reply, run: Run) -> None:
        asked = [step.text for step in self.spoken if step.kind == "user"]
        echoed = _echoed(run.steps, asked)
        if not any(step.kind == "system" for step in self._steps):
            self._steps[:0] = [replace(s) for s in run.steps[:echoed] if s.kind == "system"]
        steps = _with_recorded(run.steps[echoed:], reply)
        # Calls of different replies were not made in parallel.
        offset = max((step.call.turn or 0 for step in self._steps if step.call), default=0) + 1
        for step in steps:
            if step.call and step.call.turn is not None:
                step.call.turn += offset
        self._steps += steps

        said = [step.text for step in steps if step.kind == "assistant" and not step.agent]
        text = "\n\n".join(said) if said or echoed else run.text
        self.spoken.append(Step("assistant", text))
        if not is_message_list(reply.value):
            self._messages.append({"role": "assistant", "content": text})
        else:
            # An agent that speaks in messages gets its own back, tool calls included.
            self._messages = ([] if echoed else self._messages) + copy.deepcopy(reply.value)
        self._last = run if run.text else self._last
        self._seconds += _latency(reply, run)
        if run.tokens is not None:
            messages = _messages_in(reply.value)
            self._tokens.append(run.tokens - self._counted_again(messages))
            self._counted = len(messages), run.tokens

    def _counted_again(self, messages: list[Any]) -> int:
        """An agent with a memory returns its earlier messages, and their usage with them."""
        count, tokens = self._counted
        repeats = 0 < count < len(messages) and to_run(messages[:count]).tokens == tokens
        return tokens if repeats else 0

    def run(self) -> Run:
        return Run(
            self._last.output,
            self._steps,
            input=next(step.text for step in self._steps if step.kind == "user"),
            latency=round(self._seconds, 4),
            tokens=sum(self._tokens) if self._tokens else None,
            model=self._last.model,
        )


def _messages_in(result: Any) -> list[Any]:
    if callable(getattr(result, "all_messages", None)):
        return list(result.all_messages())
    messages = result.get("messages") if isinstance(result, dict) else result
    return messages if isinstance(messages, list) else []


def _from_user(input: Any) -> dict[str, Any]:
    is_parts = isinstance(input, list) and all(isinstance(p, dict) and "type" in p for p in input)
    return {"role": "user", "content": input if is_parts else as_text(input)}


def _latency(reply: Reply, run: Run) -> float:
    return round(reply.seconds, 4) if run.latency is None else run.latency


def _echoed(steps: list[Step], asked: list[str]) -> int:
    """How many steps only repeat the conversation, as many frameworks' results do."""
    users = [place for place, step in enumerate(steps) if step.kind == "user"]
    if same := [place for place in users if steps[place].text.strip() == asked[-1].strip()]:
        return same[-1] + 1
    # The agent reworded the messages, as a prompt template does.
    if len(users) >= len(asked) and asked[0] in steps[users[0]].text:
        return users[len(asked) - 1] + 1
    return 0


def _with_recorded(own: list[Step], reply: Reply) -> list[Step]:
    """Copies of the agent's own steps, with those that were recorded before its answer."""
    lists_calls = any(step.call for step in own)
    if reply.stray and not lists_calls:
        raise CallError(
            f"{reply.stray}() was called by a thread or task that belongs to no trial, so this "
            "run may lack it; finish each call before answering, and hand work to other threads "
            "through a ThreadPoolExecutor or contextvars.copy_context().run"
        )
    documents = [(step.text, step.meta) for step in own if step.kind == "context"]
    added = [
        step
        for step in reply.recorded
        if not (lists_calls if step.call else (step.text, step.meta) in documents)
    ]
    place = len(own) - (bool(own) and own[-1].kind == "assistant")
    steps = [*own[:place], *added, *own[place:]]
    return [replace(step, call=step.call and replace(step.call)) for step in steps]
