"""One dataset row from the spans of one trace."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.inputs.traces import conventions, model_calls
from pytest_agentgate.inputs.traces.gaps import CAPTURE, HIDDEN, gaps
from pytest_agentgate.inputs.traces.spans import Span
from pytest_agentgate.inputs.traces.timeline import Timeline
from pytest_agentgate.inputs.traces.tree import Node, agent_nodes
from pytest_agentgate.inputs.transcripts.endings import announces_calls, ending_of
from pytest_agentgate.inputs.transcripts.messages import is_conversation, is_message, read_message
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word
from pytest_agentgate.inputs.transcripts.transcript import Transcript, unnamed_calls
from pytest_agentgate.model.run import Run, Step

NO_CONTENT = f"no message, argument or result; {CAPTURE}"
_QUESTIONS = ("input", "inputs", "question", "query", "task", "prompt", "user_msg", "new_message")
_ANSWERS = ("structured_response", "output", "outputs", "final_output", "answer", "response", "raw")
# The `repr` of a framework's object, or what an instrumentation puts for hidden content.
_NOT_CONTENT = re.compile(r"[A-Z]\w+\((\w+=|\)$)|<[\w.]+ object |__REDACTED__$")
_IDENTITIES = {
    "session.id": ("session.id", "gen_ai.conversation.id", "gcp.vertex.agent.session_id"),
    "user.id": ("user.id", "enduser.id"),
}
# Content, and whatever may hold a key: headers, addresses and command lines.
_NOT_LABELS = (
    *("gen_ai.", "llm.", "input.", "output.", "openinference.", "traceloop.", "gcp.vertex."),
    *("http.", "url.", "db.", "process.", "telemetry.", "logfire.", "pydantic_ai.", "final_result"),
    *("ai.", "mlflow.", "langsmith.metadata.LANGSMITH_", "langfuse.internal.", "agentgate."),
)


def trace_row(spans: Iterable[Span]) -> dict[str, Any] | None:
    """The row for one trace, or None if it holds no agent's work.

    What the trace does not show, or shows in a form that is not known, is in the run's `unread`.
    """
    spans = list(spans)
    try:
        nodes = [node for node in agent_nodes(spans) if node.kind != "check"]
        actions = [n for n in nodes if n.kind in ("llm", "tool", "retriever") and not n.is_wrapper]
        timeline = Timeline(actions)
        run = _run(nodes, actions, timeline) if nodes else Run()
        unread = [*timeline.unread, *gaps(spans, timeline.tool_names, timeline.offered_tools)]
    except (UsageError, RecursionError) as error:
        cause = error if isinstance(error, UsageError) else "a message is nested too deeply"
        raise UsageError(f"trace {spans[0]['trace_id'][:64]!r}: {cause}") from None
    if not (run.steps or unread or any(node.kind in ("llm", "agent") for node in nodes)):
        return None
    if nodes and not any(map(_has_content, run.steps)):
        run.unread = [f"the trace has {NO_CONTENT}"]
    run.unread = list(dict.fromkeys([*run.unread, *unread, *unnamed_calls(run.steps)]))
    top = nodes[0].span if nodes else spans[0]
    return {
        "id": spans[0]["trace_id"],
        "input": run.input,
        "trajectory": run,
        "timestamp": datetime.fromtimestamp(top["start"] / 1e9, UTC).isoformat(),
        "attributes": _labels(spans, top, nodes),
    }


def _has_content(step: Step) -> bool:
    """With capture off, tools' names remain; rules on text would pass on those unseen."""
    call = step.call
    return bool(call.args or call.invalid_args or call.result is not None if call else step.text)


def _run(nodes: list[Node], actions: list[Node], timeline: Timeline) -> Run:
    steps = timeline.steps
    outermost = [node for node in actions if node.tool is None] or nodes
    asked = _input(outermost[0], timeline)
    if asked is not None and timeline.asked is None:
        steps.insert(0, Step("user", as_text(asked)))
    last = max(reversed(outermost), key=lambda node: node.span["end"])
    said = _last_words(timeline, actions)
    output = _output(last, said)
    if "final_result" in nodes[0].span["attributes"]:
        # pydantic-ai takes a structured output through a tool that never runs.
        steps = [s for s in steps if not (s.call and s.call.name.startswith("final_result"))]
    crashed = any(map(_has_content, steps)) and nodes[0].kind != "tool"
    error = (crashed and nodes[0].span["error"]) or None
    replies = [(node, reply) for node, reply in timeline.replies if node.tool is None]
    # Code may have replaced a reply that was cut short with an answer of its own.
    if replies and not error and output == said:
        error = _cut_short(*max(reversed(replies), key=lambda pair: pair[0].span["end"]))
    silent = [node for node, reply in timeline.replies if not (reply.steps or node.span["error"])]
    tools = [node for node in actions if node.kind == "tool"]
    unread = [
        f"a model asked for a tool, but neither its reply nor a span shows the call; {CAPTURE}"
        for node in silent
        if announces_calls(conventions.finish_reason(node.span))
        and not any(tool.span["start"] >= node.span["start"] for tool in tools)
    ]
    is_hidden = conventions.returned(nodes[0].span) == HIDDEN
    if not error and output is None and (is_hidden or last in silent):
        unread.append(f"the trace does not hold the agent's answer; {CAPTURE}")
    # With no spans for tools, calls show only in the model's replies.
    all_heard = all(conventions.finish_reason(node.span) for node in silent)
    duration = max(node.span["end"] for node in nodes) - nodes[0].span["start"]
    tokens = conventions.tokens(nodes[0].span) if timeline.tokens is None else timeline.tokens
    model = timeline.model or conventions.model_name(nodes[0].span) or None
    return Run(
        output,
        steps,
        input=asked,
        latency=duration / 1e9 or None,
        tokens=tokens,
        model=model,
        error=error,
        sees_tools=bool(tools) or (bool(timeline.replies) and all_heard),
        unread=unread,
        offered_tools=timeline.offered_tools,
        model_calls=timeline.model_calls,
        sees_documents=any(node.kind == "retriever" for node in actions),
    )


def _cut_short(node: Node, reply: Transcript) -> str | None:
    ending = ending_of(conventions.finish_reason(node.span))
    return ending.value if ending else reply.error


def _around(node: Node) -> list[Span]:
    """The spans that may hold the run's own input and output, outermost first."""
    around = [n for n in (node, *node.ancestors()) if n.kind in ("agent", "chain")][::-1]
    return [n.span for n in around if n is around[0] or n.kind == "agent"]


def _input(start: Node, timeline: Timeline) -> Any:
    """What the user typed comes before a prompt, which may be a template around it."""
    around = _around(start)
    for span in around:
        asked = _last(model_calls.prompt(span), "user")
        if asked := asked or _content(conventions.given(span), _QUESTIONS, "user"):
            return asked
    given = (structured(conventions.given(span)) for span in around)
    return timeline.asked or next(filter(None, given), None)


def _output(end: Node, said: Any) -> Any:
    """What the run returned comes before the model's last words, which code may have changed."""
    around = _around(end)
    for span in around:
        returned = conventions.returned(span)
        if "final_result" in span["attributes"]:
            return structured(returned)
        if said is not None and returned == said:
            return said
        answer = model_calls.reply(span).output or _content(returned, _ANSWERS, "assistant")
        is_cut = isinstance(answer, str) and answer.endswith("...") and said is not None
        if answer and not is_cut:
            same = (
                isinstance(answer, str) and isinstance(said, str) and answer.strip() == said.strip()
            )
            return said if same else answer
    values = (structured(conventions.returned(span)) for span in around)
    return said or next(
        (value for value in values if fields(value) and "messages" not in value), None
    )


def _last_words(timeline: Timeline, actions: list[Node]) -> Any:
    """An agent that runs as a tool speaks to its caller, not to the user."""
    tools = [node for node in actions if node.kind == "tool"]
    for node, reply in sorted(timeline.replies, key=lambda pair: pair[0].span["end"])[::-1]:
        if reply.output is None or node.tool:
            continue
        # Some instrumentations put such an agent beside the tool's span, not below it.
        if not any(node.during(tool) and tool.owner is not node.owner for tool in tools):
            return reply.output
    return None


def _content(value: Any, keys: tuple[str, ...], kind: str) -> Any:
    """The question or the answer inside a framework's arguments or state."""
    value = structured(value)
    data = fields(value)
    if "structured_response" in data and kind == "assistant":
        return data["structured_response"]
    messages = [value] if is_message(value) else data.get("messages", value)
    pairs = [tuple(m) if len(items(m)) == 2 else m for m in items(messages)]
    if is_conversation(pairs) or any(isinstance(m, tuple) and is_message(m) for m in pairs):
        transcript = Transcript()
        for message in pairs:
            read_message(transcript, message)
        return _last(transcript, kind)
    if data:
        inner = (
            first(data, *keys) or data.get("kwargs") or next(iter(items(data.get("args"))), None)
        )
        return None if inner is None else _content(inner, keys, kind)
    if isinstance(value, str) and not _NOT_CONTENT.match(value) and not value.startswith("{"):
        return value
    return None


def _last(transcript: Transcript, kind: str) -> str | None:
    """Of the last turn: an answer from before the user's last message is not this run's."""
    for step in reversed(transcript.steps):
        if step.kind in (kind, "user"):
            return step.text if step.kind == kind else None
    return None


def _labels(spans: list[Span], top: Span, nodes: list[Node]) -> Fields:
    """Facts to filter and group by."""
    root = next((span for span in spans if not span["parent_id"]), top)
    labels = {
        key: value
        for key, value in (top["resource"] | root["attributes"] | top["attributes"]).items()
        if not key.startswith(_NOT_LABELS) and len(as_text(value)) <= 200
    }
    for label, keys in _IDENTITIES.items():
        if found := next(filter(None, (word(span["attributes"], *keys) for span in spans)), None):
            labels[label] = found
    if agent := next((node.agent for node in nodes if node.kind in ("llm", "tool")), None):
        labels["agent.name"] = agent
    if top["error"]:
        labels["error"] = top["error"]
    return labels
