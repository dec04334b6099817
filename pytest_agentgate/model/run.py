"""What an agent did with one input."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_agentgate.common.jsonio import as_text, digest, structured, unescaped
from pytest_agentgate.common.text import clip
from pytest_agentgate.model.world import Alteration, WorldReport

StepKind = Literal["system", "user", "assistant", "reasoning", "context", "tool"]


@dataclass(slots=True)
class ToolCall:
    """One call of a tool, such as `ToolCall("refund", {"amount": 20}, result="done")`."""

    name: str
    args: dict[str, Any] = field(default_factory=dict)
    result: Any = None
    error: str | None = None
    id: str | None = None
    # Calls that share a turn were made in parallel and have no order among themselves.
    turn: int | None = None
    # The arguments as the agent wrote them, kept only where they are not a JSON object.
    invalid_args: str | None = None
    step: int | None = None
    # False for a call that the model asked for, and whose result was never seen.
    executed: bool = True
    # Whether it failed because a service was out of reach.
    unreachable: bool = False
    # What the gate did to its result: a mock, a kind of fault, or planted text.
    altered: Alteration | None = None


@dataclass(slots=True)
class ModelCall:
    """One of the agent's own calls to a model. What is not known is None."""

    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    latency: float | None = None
    # Whether a stored reply answered it.
    reused: bool = False
    # The model that was asked for, where `model` is the exact version that answered.
    requested: str | None = None
    # Names the reply in the reuse store. The same id in two runs means the same reply.
    reply_id: str | None = None


@dataclass(slots=True)
class Step:
    """A message, a thought, a retrieved document (`context`), or a tool call with its result."""

    kind: StepKind
    text: str = ""
    call: ToolCall | None = None
    # The nested agent that took the step.
    agent: str | None = None
    # Of a retrieved document: `source`, `category`, `updated`, and whatever else is known.
    meta: dict[str, Any] | None = None
    number: int = 0

    @property
    def shown(self) -> str:
        """`content` for a reader. Escapes in prose stay, since the agent's user saw them so."""
        is_data = self.call or self.kind == "context" or structured(self.text) is not self.text
        return unescaped(self.content) if is_data else self.content

    @property
    def content(self) -> str:
        """All that the step says: the text that the judge reads and quotes."""
        call = self.call
        if call is None:
            return f"{as_text(self.meta)}\n{self.text}" if self.meta else self.text
        args = as_text(call.args) if call.invalid_args is None else call.invalid_args
        result = as_text(call.result)
        lines = [f"{call.name}({args})"]
        if result:
            lines.append(f"-> {result}")
        if call.error and call.error != result:
            lines.append(f"-> failed: {call.error}")
        return "\n".join(lines)


@dataclass(slots=True, init=False, repr=False)
class Run:
    """The agent's answer and the steps that led to it, numbered from 1.

    `tool_calls` is a short way to add one step for each call. The output becomes the last
    step unless an assistant step already says it.

    Example:
        Run("Refunded.", tool_calls=[ToolCall("refund", {"amount": 20}, result="done")])
    """

    output: Any
    steps: list[Step]
    input: Any
    latency: float | None
    tokens: int | None
    model: str | None
    # Why the agent broke off, where a trace says that it did.
    error: str | None = None
    # Whether a tool call would have shown. If not, an empty `tool_calls` proves nothing.
    sees_tools: bool = False
    # What bore the marks of a call or an answer and could not be read, each with its remedy.
    unread: list[str] = field(default_factory=list)
    # The names of the tools that the agent was offered.
    offered_tools: list[str] = field(default_factory=list)
    model_calls: list[ModelCall] = field(default_factory=list)
    cost: float | None = None
    # Whether a retrieved document would have shown.
    sees_documents: bool = False
    # Seconds of `latency` that may have been spent waiting for other cases on a shared loop.
    latency_overlap: float = 0.0
    # Seconds until an HTTP agent's stream gave its first text.
    first_token_latency: float | None = None
    # With reuse: how the first request that went live differs from the nearest stored one.
    first_difference: str | None = None
    # What a `per_case` context exposed, such as its database, as it was before the clean-up.
    state: Any = None
    # Set where the case has mocks, a fault or a planted instruction.
    world: WorldReport | None = None

    def __init__(
        self,
        output: Any = None,
        steps: Iterable[Step] = (),
        *,
        tool_calls: Iterable[ToolCall | dict[str, Any]] | None = None,
        input: Any = None,
        latency: float | None = None,
        tokens: int | None = None,
        model: str | None = None,
        error: str | None = None,
        sees_tools: bool | None = None,
        unread: Iterable[str] = (),
        offered_tools: Iterable[str] = (),
        model_calls: Iterable[ModelCall] = (),
        cost: float | None = None,
        sees_documents: bool = False,
        latency_overlap: float = 0.0,
        first_token_latency: float | None = None,
        first_difference: str | None = None,
        state: Any = None,
        world: WorldReport | None = None,
    ) -> None:
        self.output = output
        self.steps = list(steps)
        for call in tool_calls or ():
            self.steps.append(
                Step("tool", call=ToolCall(**call) if isinstance(call, dict) else call)
            )
        self.steps = list(_with_wrapped_calls(self.steps))
        self.input = input
        self.latency = latency
        self.tokens = tokens
        self.model = model
        self.error = error
        if sees_tools is None:
            sees_tools = tool_calls is not None or bool(self.steps)
        self.sees_tools = sees_tools or bool(self.tool_calls)
        self.unread, self.offered_tools = list(unread), list(offered_tools)
        self.model_calls, self.cost = list(model_calls), cost
        self.sees_documents = sees_documents or any(s.kind == "context" for s in self.steps)
        self.latency_overlap, self.first_token_latency = latency_overlap, first_token_latency
        self.first_difference, self.state, self.world = first_difference, state, world
        if (text := self.text) and self.output_step is None:
            self.steps.append(Step("assistant", text))
        for number, step in enumerate(self.steps, 1):
            step.number = number
            if step.call:
                step.call.step = number

    def __repr__(self) -> str:
        return f"<Run of {len(self.steps)} steps: {clip(self.text, 60)!r}>"

    @property
    def text(self) -> str:
        """The output as text; a structured output as JSON."""
        return as_text(self.output)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [step.call for step in self.steps if step.call]

    @property
    def replies(self) -> str | None:
        """A digest that two runs share if their models gave them the same stored replies."""
        ids = [call.reply_id or "" for call in self.model_calls]
        return digest(sorted(ids)) if ids and all(ids) else None

    @property
    def output_step(self) -> int | None:
        """The number of the step that holds the output."""
        text = self.text
        for step in reversed(self.steps):
            if step.kind == "assistant" and step.text == text:
                return step.number
        return None


def _with_wrapped_calls(steps: list[Step]) -> Iterator[Step]:
    """OpenAI's models may ask for several tools in one call of `multi_tool_use.parallel`.

    Each of those follows it as a call of its own, unless the run already shows that call.
    """
    for step in steps:
        yield step
        for call in _wrapped_calls(step.call) if step.call else ():
            shown = (s.call.args for s in steps if s.call and s.call.name == call.name)
            if not any(call.args.items() <= args.items() for args in shown):
                yield Step("tool", call=call, agent=step.agent)


def _wrapped_calls(wrapper: ToolCall) -> Iterator[ToolCall]:
    uses = wrapper.args.get("tool_uses") if isinstance(wrapper.args, dict) else None
    for use in uses if isinstance(uses, list) else ():
        if isinstance(use, dict) and isinstance(name := use.get("recipient_name"), str):
            args = structured(use.get("parameters"))
            yield ToolCall(
                name.removeprefix("functions."),
                args if isinstance(args, dict) else {},
                error=wrapper.error,
                turn=wrapper.turn,
                executed=wrapper.executed,
            )
