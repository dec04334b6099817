"""What each convention calls a span's kind, name, usage, input and output."""

import re
from typing import Any, Literal

from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.inputs.traces.encodings import event_messages, indexed
from pytest_agentgate.inputs.traces.spans import Span
from pytest_agentgate.inputs.transcripts.shapes import fields, first, items, word
from pytest_agentgate.inputs.transcripts.usage import token_count

# A `check` is a guardrail or an evaluator: the model calls inside it are not the agent's.
Kind = Literal["llm", "tool", "agent", "chain", "retriever", "check"]

_KINDS: dict[str, Kind | None] = {
    **dict.fromkeys(("llm", "chat", "text_completion", "completion", "generate_content"), "llm"),
    "call_llm": "llm",
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("chain", "workflow", "task", "invoke_workflow"), "chain"),
    **dict.fromkeys(("retriever", "retrieval", "vector_db_retrieve"), "retriever"),
    **dict.fromkeys(("guardrail", "evaluator"), "check"),
    **dict.fromkeys(("embedding", "embeddings", "reranker", "rerank", "create_agent"), None),
}
_KIND_KEYS = (
    *("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind"),
    *("llm.request.type", "gen_ai.span.kind"),
)
ADK = "gcp.vertex.agent."
_LLM_MARKS = (
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.prompt", "gen_ai.prompt.0.role"),
    *("gen_ai.prompt.0.content", "llm.input_messages.0.message.role", f"{ADK}llm_request"),
)
# Labelled as calls, but not: Google ADK's sum of parallel calls, the OpenAI Agents SDK's note of a
# handoff that the model's own call already shows, and LlamaIndex putting a request together.
_NOT_A_CALL = re.compile(r"^execute_tool \(merged|^handoff to |\._prepare_chat")
_USAGE = {
    "total_tokens": ("llm.token_count.total", "gen_ai.usage.total_tokens"),
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "llm.token_count.prompt",
        "gen_ai.usage.prompt_tokens",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "llm.token_count.completion",
        "gen_ai.usage.completion_tokens",
    ),
}
_INPUTS = ("input.value", "traceloop.entity.input", "gen_ai.task.input")
_OUTPUTS = ("output.value", "traceloop.entity.output", "gen_ai.task.output")


def states_its_kind(span: Span) -> bool:
    kinds = (word(span["attributes"], key).lower() for key in _KIND_KEYS)
    return any(kind in _KINDS or kind in ("event", "prompt", "unknown") for kind in kinds)


def repeats_a_call(span: Span) -> bool:
    return _NOT_A_CALL.search(span["name"]) is not None


def kind_of(span: Span) -> Kind | None:
    """None for infrastructure. Ids such as `gen_ai.conversation.id` get copied onto any span."""
    attributes = span["attributes"]
    if repeats_a_call(span):
        return None
    for key in _KIND_KEYS:
        if key in attributes and (name := word(attributes, key).lower()) in _KINDS:
            return _KINDS[name]
    if "gen_ai.tool.name" in attributes or f"{ADK}tool_call_args" in attributes:
        return "tool"
    if "final_result" in attributes or span["name"].startswith("agent_run ["):
        return "agent"
    if any(key in attributes for key in _LLM_MARKS) or event_messages(span) != ([], []):
        return "llm"
    return None


def agent_name(span: Span) -> str:
    keys = ("gen_ai.agent.name", "agent.name", "agent_name", "graph.node.id")
    name = span["name"].removeprefix("invoke_agent ").removesuffix(".agent")
    return word(span["attributes"], *keys) or name.removeprefix("agent_run [").removesuffix("]")


def tool_name(span: Span) -> str:
    name = word(span["attributes"], "gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    own = span["name"].removeprefix("execute_tool ").removesuffix(".tool")
    # GenAI's spans are named `execute_tool NAME`, so another name there is not the tool's.
    is_genai = "gen_ai.operation.name" in span["attributes"] and own == span["name"]
    return name or ("" if is_genai or own == "ai.toolCall" else own)


def model_name(span: Span) -> str:
    keys = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")
    return word(span["attributes"], *keys)


def usage(span: Span) -> dict[str, Any]:
    attributes = span["attributes"]
    return {name: first(attributes, *keys) for name, keys in _USAGE.items()}


def tokens(span: Span) -> int | None:
    return token_count(usage(span))


def finish_reason(span: Span) -> str:
    keys = ("gen_ai.response.finish_reasons", "llm.finish_reason", "gen_ai.response.finish_reason")
    reasons = structured(first(span["attributes"], *keys))
    return as_text(next(iter(items(reasons)), None) if isinstance(reasons, list) else reasons)


def given(span: Span) -> Any:
    """The input of a span that is not a model call, as the instrumentation wrote it."""
    return first(span["attributes"], *_INPUTS)


def returned(span: Span) -> Any:
    return first(span["attributes"], "final_result", *_OUTPUTS)


def documents(span: Span) -> list[Any]:
    attributes = span["attributes"]
    found = structured(attributes.get("gen_ai.retrieval.documents"))
    found = found or indexed(attributes, "retrieval.documents.")
    output = None if found else structured(returned(span))
    return list(items(found or fields(output).get("documents") or output))
