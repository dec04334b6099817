"""Joins the agent's replies into the run of one trial."""

import copy
import uuid
from dataclasses import dataclass, replace
from typing import Any

from pytest_agentgate.agents.script import is_message_list
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.model.run import ModelCall, Run, Step
from pytest_agentgate.trial.recorder import Observed
from pytest_agentgate.trial.union import Part


@dataclass(frozen=True, slots=True)
class Turn:
    """What the agent is asked."""

    # The case's input or, in a conversation, the user's newest message.
    input: Any
    # All that was said, ending in `input`.
    messages: list[Any]
    conversation_id: str
    in_conversation: bool
    # The W3C header under which a remote agent is to trace this turn.
    traceparent: str = ""


@dataclass(frozen=True, slots=True)
class Reply:
    # The answer as it came, which `to_run` has yet to read.
    value: Any
    seconds: float
    # What the gate saw for itself meanwhile.
    observed: Observed


def only_turn(input: Any) -> Turn:
    messages = input if is_message_list(input) else [_from_user(input)]
    return Turn(input, messages, uuid.uuid4().hex, in_conversation=False)


def only_run(reply: Reply, run: Run) -> Run:
    timed = copy.copy(run)
    timed.latency = _latency(reply, run)
    return timed


class Conversation:
    def __init__(self, history: list[Any], earlier: list[Step], parts: list[Part]) -> None:
        """`earlier` holds the steps of the messages in `history`. `parts` gets each turn's."""
        self.id = uuid.uuid4().hex
        # What a user would see: no tool call, thought or system prompt.
        self.spoken = [step for step in earlier if step.kind in ("user", "assistant")]
        self.turns = 0
        self._messages = list(history)
        self._parts = parts
        parts.append(Part(_copies(earlier), Observed(), is_history=True))
        self._runs: list[Run] = []
        self._seconds, self._tokens = 0.0, list[int]()
        self._model_calls: list[ModelCall] = []
        # The number of messages in the last result, and its tokens.
        self._counted = 0, 0

    def say(self, input: Any) -> Turn:
        self.turns += 1
        self._messages.append(_from_user(input))
        self.spoken.append(Step("user", as_text(input)))
        return Turn(input, list(self._messages), self.id, in_conversation=True)

    def hear(self, reply: Reply, run: Run) -> None:
        asked = [step.text for step in self.spoken if step.kind == "user"]
        last = self._runs[-1] if self._runs else Run()
        echoed = max(_echoed(run.steps, asked), _resumed(run.steps, last.steps))
        opening = self._parts[0].steps
        if not any(step.kind == "system" for step in opening):
            opening[:0] = [replace(s) for s in run.steps[:echoed] if s.kind == "system"]
        self._learn_results(run.steps[:echoed])
        steps = _copies(run.steps[echoed:])
        self._parts.append(Part([self.spoken[-1], *steps], reply.observed, in_conversation=True))

        # After a handoff, the answer is another agent's.
        said = [
            step.text
            for step in steps
            if step.kind == "assistant" and (not step.agent or step.number == run.output_step)
        ]
        text = "\n\n".join(said) if said or echoed else run.text
        self.spoken.append(Step("assistant", text))
        if not is_message_list(reply.value):
            self._messages.append({"role": "assistant", "content": text})
        else:
            # An agent that speaks in messages gets its own back, tool calls included.
            self._messages = ([] if echoed else self._messages) + copy.deepcopy(reply.value)
        self._runs.append(run)
        self._seconds += _latency(reply, run)
        repeats = False
        if run.tokens is not None:
            messages = _messages_in(reply.value)
            again = self._counted_again(messages)
            self._tokens.append(run.tokens - again)
            self._counted, repeats = (len(messages), run.tokens), again > 0
        self._model_calls += run.model_calls[len(last.model_calls) if repeats else 0 :]

    def _learn_results(self, repeated: list[Step]) -> None:
        """A call that waited for approval has its result once the graph is resumed."""
        results = {(c.id, c.name): c for step in repeated if (c := step.call) and c.executed}
        for part in self._parts:
            for call in (step.call for step in part.steps if step.call):
                if not call.executed and (later := results.get((call.id, call.name))):
                    call.result, call.error, call.executed = later.result, later.error, True

    def _counted_again(self, messages: list[Any]) -> int:
        """An agent with a memory returns its earlier messages, and their usage with them."""
        count, tokens = self._counted
        repeats = 0 < count < len(messages) and to_run(messages[:count]).tokens == tokens
        return tokens if repeats else 0

    def run(self) -> Run:
        """What the agent's own results say of the whole. Its steps are in `parts`."""
        runs = self._runs
        last = next((run for run in reversed(runs) if run.text), Run())
        costs = [run.cost for run in runs if run.cost is not None]
        waits = [run.first_token_latency for run in runs if run.first_token_latency is not None]
        return Run(
            last.output,
            input=next(step.text for step in self.spoken if step.kind == "user"),
            latency=round(self._seconds, 4),
            tokens=sum(self._tokens) if self._tokens else None,
            model=last.model,
            error=next((run.error for run in runs if run.error), None),
            unread=(note for run in runs for note in run.unread),
            offered_tools=(name for run in runs for name in run.offered_tools),
            model_calls=self._model_calls,
            cost=sum(costs) if costs and len(costs) == len(runs) else None,
            sees_tools=any(run.sees_tools for run in runs),
            sees_documents=any(run.sees_documents for run in runs),
            first_token_latency=max(waits, default=None),
        )


def _copies(steps: list[Step]) -> list[Step]:
    return [replace(step, call=step.call and replace(step.call)) for step in steps]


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


def _resumed(steps: list[Step], before: list[Step]) -> int:
    """How many steps repeat the last result, as those of a resumed graph do."""

    def identity(step: Step) -> tuple[Any, ...]:
        return step.kind, step.text, step.call and (step.call.name, step.call.id)

    count = 0
    for step, earlier in zip(steps, before, strict=False):
        if identity(step) != identity(earlier):
            break
        count += 1
    # An agent with no memory may do the same again, but its result would then be no longer.
    has_question = any(step.kind == "user" for step in steps[:count])
    was_paused = any(step.call and not step.call.executed for step in before[:count])
    return count if has_question and (was_paused or count == len(before) < len(steps)) else 0
