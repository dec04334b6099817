"""Joins what an agent's result says with what the gate saw for itself, each call once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pytest_agentgate.common.errors import CallError
from pytest_agentgate.common.jsonio import plain
from pytest_agentgate.model.run import ModelCall, Run, Step, ToolCall
from pytest_agentgate.observe.sighting import same_tool
from pytest_agentgate.trial.recorder import A_MODEL, Observed, likeness


@dataclass(slots=True)
class Part:
    """One stretch of a trial, such as a turn: the result's own steps, and what was observed."""

    steps: list[Step]
    observed: Observed
    # Whether the first step is the user's message, which the gate sent.
    in_conversation: bool = False
    # Whether the steps came with the case, so that the agent took none of them.
    is_history: bool = False


def united(run: Run, parts: Sequence[Part]) -> Run:
    """`run` with the steps of `parts`. Raises `CallError` if a call may be missing from it."""
    seen = [part.observed for part in parts]
    steps: list[Step] = []
    # The listed calls that nothing observed stands for yet. A paused call runs in a later turn.
    unmatched: list[ToolCall] = []
    turns: dict[tuple[int | None, int], int] = {}
    for number, part in enumerate(parts):
        own = [replace(step, call=step.call and replace(step.call)) for step in part.steps]
        listed = [step.call for step in own if step.call]
        unmatched = [call for call in unmatched if not call.executed]
        unmatched += () if part.is_history else listed
        joined = _joined(own, part, unmatched, run)
        # Each result counts turns in its own way, and the observer in another.
        sources = dict.fromkeys(map(id, listed), number)
        for call in (step.call for step in joined if step.call):
            if call.turn is not None:
                call.turn = turns.setdefault((sources.get(id(call)), call.turn), len(turns) + 1)
        steps += joined
    _refuse_strays({name for one in seen for name in one.strays}, parts)

    model_calls = [call for one in seen for call in one.model_calls]
    counts = [count for count in (run.tokens, tokens_of(model_calls)) if count is not None]
    return replace(
        run,
        steps=steps,
        tokens=max(counts, default=None),
        model=run.model or (model_calls[-1].model if model_calls else None),
        model_calls=model_calls or run.model_calls,
        error=run.error or next(filter(None, map(_cut_answer, parts)), None),
        sees_tools=run.sees_tools or any(one.sees_tools for one in seen),
        unread=_distinct(run.unread, *(one.unread for one in seen)),
        offered_tools=_distinct(run.offered_tools, *(one.offered_tools for one in seen)),
    )


def tokens_of(calls: Sequence[ModelCall]) -> int | None:
    """None unless there are calls, and each says what it used."""
    if not calls or any(call.input_tokens is None for call in calls):
        return None
    return sum((call.input_tokens or 0) + (call.output_tokens or 0) for call in calls)


def _joined(own: list[Step], part: Part, unmatched: list[ToolCall], run: Run) -> list[Step]:
    """The result's steps keep their order. Each step that it lacks goes before the next call
    that both have, or else before the answer.
    """
    seen = part.observed.steps
    if not seen:
        return own
    twins = _twins([step.call for step in seen if step.call], unmatched)
    answer = own[-1:] if own and own[-1].kind == "assistant" else []
    body = own[: len(own) - len(answer)]
    # A result with messages of its own tells the conversation better than the requests do.
    takes_text = all(step.kind in ("tool", "context") for step in body[part.in_conversation :])
    known = {(step.kind, step.text) for step in body}

    before: dict[int, list[Step]] = {}
    waiting: list[Step] = []
    here = {id(step.call) for step in body}
    for step in seen:
        if not step.call:
            if (takes_text or step.kind == "context") and (step.kind, step.text) not in known:
                # Only the gate's own messages begin a turn of a conversation.
                is_prompt = part.in_conversation and step.kind == "user"
                waiting.append(replace(step, agent="prompt") if is_prompt else step)
        elif twin := twins.get(id(step.call)):
            _complete(twin, step.call)
            if id(twin) in here:
                before[id(twin)], waiting = waiting, []
        elif not _carries_output(step.call, run):
            waiting.append(step)
    steps = [one for step in body for one in (*before.get(id(step.call), ()), step)]
    return [*steps, *_ending_in(waiting, answer)]


def _ending_in(steps: list[Step], answer: list[Step]) -> list[Step]:
    """Where the answer is the model's last text, it stands in that text's place."""
    for place in reversed(range(len(steps)) if answer else ()):
        step = steps[place]
        if step.kind in ("assistant", "reasoning") and step.text.strip() == answer[0].text.strip():
            return [*steps[:place], *answer, *steps[place + 1 :]]
        if step.kind == "assistant":
            break
    return [*steps, *answer]


def _twins(seen: list[ToolCall], unmatched: list[ToolCall]) -> dict[int, ToolCall]:
    """The listed call for each observed one, by the latter's `id()`. The surest pairs go first."""
    twins: dict[int, ToolCall] = {}
    for fits in (_same_id, _same_arguments, _same_name):
        for call in seen:
            if id(call) not in twins:
                place = next((n for n, own in enumerate(unmatched) if fits(own, call)), None)
                if place is not None:
                    twins[id(call)] = unmatched.pop(place)
    return twins


def _same_id(own: ToolCall, seen: ToolCall) -> bool:
    return bool(own.id) and own.id == seen.id and same_tool(own.name, seen.name)


def _same_arguments(own: ToolCall, seen: ToolCall) -> bool:
    return same_tool(own.name, seen.name) and likeness(own, seen)[1]


def _same_name(own: ToolCall, seen: ToolCall) -> bool:
    return same_tool(own.name, seen.name) and not (own.id and seen.id)


def _complete(own: ToolCall, seen: ToolCall) -> None:
    """Where the result and the observer disagree about an argument, the observer is right."""
    if not own.args:
        own.args = seen.args
    elif not likeness(own, seen)[1]:
        own.args = {key: seen.args.get(key, value) for key, value in own.args.items()}
    if seen.executed:
        own.executed, own.error = True, own.error or seen.error
        own.unreachable = seen.unreachable
        own.result = seen.result if own.result is None else own.result


def _carries_output(call: ToolCall, run: Run) -> bool:
    """pydantic-ai and LangChain take a structured output through a tool that never runs."""
    if call.name.startswith("final_result"):
        return not call.executed or call.result == "Final result processed."
    # Named after the output's class.
    return not call.executed and call.name[:1].isupper() and call.args == plain(run.output)


def _cut_answer(part: Part) -> str | None:
    """Why the answer is not whole, if it holds the text of a reply that was cut short."""
    if part.observed.cut and part.steps:
        text, why = part.observed.cut
        if text.strip() and text.strip() in part.steps[-1].text:
            return why
    return None


def _refuse_strays(strays: set[str], parts: Sequence[Part]) -> None:
    listed = {step.call.name for part in parts for step in part.steps if step.call}
    if lacking := sorted(strays - listed):
        callee = A_MODEL if A_MODEL in lacking else f"{lacking[0]}()"
        raise CallError(
            f"{callee} was called by a thread or task that belongs to no trial, so this run may "
            "lack the call; finish each call before answering, and hand work to other threads "
            "through a ThreadPoolExecutor or contextvars.copy_context().run, or run one case at "
            "a time with --gate-agent-concurrency 1"
        )


def _distinct(*lists: list[str]) -> list[str]:
    return list(dict.fromkeys(name for names in lists for name in names))
