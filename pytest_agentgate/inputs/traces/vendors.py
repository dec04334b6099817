"""Vendors' own span attributes, rewritten in the names of OpenInference and GenAI."""

import contextlib
import json
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pytest_agentgate.common.jsonio import as_text, structured
from pytest_agentgate.inputs.transcripts.exchanges import tool_names
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word

OFFERED_TOOLS = "gen_ai.tool.definitions"
_DEFINITIONS = (OFFERED_TOOLS, "llm.tools.", "llm.request.functions.", "ai.prompt.tools")
_KIND, _INPUT, _OUTPUT = "openinference.span.kind", "input.value", "output.value"
_KINDS = {
    **dict.fromkeys(("generation", "chat_model"), "llm"),
    **dict.fromkeys(("span", "unknown", "parser", "prompt", "memory"), "chain"),
}


def translated(attributes: Fields) -> Fields:
    """The attributes in the common names. Where a span has both, the common ones stand."""
    for marks, translate in _VENDORS:
        if not attributes.keys().isdisjoint(marks):
            for key, value in translate(attributes).items():
                if value is not None:
                    attributes.setdefault(key, value)
    # Tools' schemas are most of a trace's bytes, and only their names are of use.
    keys = [key for key in attributes if key.startswith(_DEFINITIONS)]
    if names := [name for key in keys for name in _defined(key, attributes.pop(key))]:
        attributes[OFFERED_TOOLS] = names
    return attributes


def _defined(key: str, value: Any) -> tuple[str, ...]:
    if key.endswith((".description", ".parameters", ".arguments", ".input_schema", ".type")):
        return ()
    return _names_in(as_text(value))


@lru_cache(maxsize=256)
def _names_in(definitions: str) -> tuple[str, ...]:
    value = structured(definitions)
    return tuple(tool_names(value if isinstance(value, list) else [value]))


def _kind(name: Any) -> str | None:
    name = as_text(name).lower()
    return _KINDS.get(name, name) or None


def _usage(given: Any, made: Any, total: Any) -> Fields:
    names = ("input_tokens", "output_tokens", "total_tokens")
    return {f"gen_ai.usage.{name}": n for name, n in zip(names, (given, made, total), strict=True)}


def _decoded(value: Any) -> Any:
    """A JSON text, such as `"ok"` with its quotes, as the text. Objects stay encoded."""
    if isinstance(value, str) and (value.startswith('"') or value == "null"):
        with contextlib.suppress(ValueError):
            return json.loads(value)
    return value


def _langfuse(attributes: Fields) -> Fields:
    def take(name: str) -> Any:
        return attributes.pop(f"langfuse.observation.{name}", None)

    usage = fields(structured(take("usage_details")))
    counts = (
        first(usage, "input", "input_tokens", "prompt_tokens"),
        first(usage, "output", "output_tokens", "completion_tokens"),
        first(usage, "total", "total_tokens"),
    )
    kind = _kind(take("type"))
    if take("level") == "ERROR":
        attributes.setdefault("error.type", take("status_message") or "failed")
    return {
        # `span` is the default, and says less than another convention's kind on the same span.
        _KIND: None if kind == "chain" and "gen_ai.operation.name" in attributes else kind,
        _INPUT: _decoded(take("input")),
        _OUTPUT: _decoded(take("output")),
        "llm.model_name": take("model.name"),
        **_usage(*counts),
    }


def _langsmith(attributes: Fields) -> Fields:
    """Whatever a run's kind, its inputs are the prompt and its outputs the completion."""
    for source, target in (("gen_ai.prompt", _INPUT), ("gen_ai.completion", _OUTPUT)):
        if source in attributes:
            attributes.setdefault(target, attributes.pop(source))
    # A value that is not a dict is wrapped in one.
    if (outputs := fields(structured(attributes.get(_OUTPUT)))).keys() == {"output"}:
        attributes[_OUTPUT] = outputs["output"]
    return {_KIND: _kind(attributes.pop("langsmith.span.kind"))}


def _mlflow(attributes: Fields) -> Fields:
    def take(name: str) -> Any:
        return _decoded(attributes.pop(f"mlflow.{name}", None))

    usage = fields(structured(take("chat.tokenUsage")))
    return {
        _KIND: _kind(take("spanType")),
        _INPUT: take("spanInputs"),
        _OUTPUT: take("spanOutputs"),
        OFFERED_TOOLS: take("chat.tools"),
        "llm.model_name": take("llm.model"),
        **_usage(*map(usage.get, ("input_tokens", "output_tokens", "total_tokens"))),
    }


def _vercel(attributes: Fields) -> Fields:
    def take(name: str) -> Any:
        return attributes.pop(f"ai.{name}", None)

    operation = word(attributes, "ai.operationId")
    if operation == "ai.toolCall":
        return {
            _KIND: "tool",
            "gen_ai.tool.name": take("toolCall.name"),
            "gen_ai.tool.call.id": take("toolCall.id"),
            "gen_ai.tool.call.arguments": take("toolCall.args") or take("toolCall.input"),
            _OUTPUT: _decoded(take("toolCall.result") or take("toolCall.output")),
        }
    if operation.startswith(("ai.embed", "ai.rerank")):
        return {_KIND: "embedding"}
    text = take("response.text") or take("response.object")
    if not operation.endswith((".doGenerate", ".doStream")):
        return {_KIND: "chain", _INPUT: take("prompt"), _OUTPUT: text}
    reply = {"role": "assistant", "content": text, "reasoning": take("response.reasoning")}
    if calls := structured(attributes.get("ai.response.toolCalls")):
        # A list that the exporter cut short still counts, as a call with no name.
        reply["tool_calls"] = items(calls) or [{"args": calls}]
    return {
        _KIND: "llm",
        "gen_ai.input.messages": take("prompt.messages"),
        "gen_ai.output.messages": [reply],
        "llm.finish_reason": take("response.finishReason"),
        "llm.model_name": take("model.id"),
    }


def _any_agent(attributes: Fields) -> Fields:
    output = attributes.pop("gen_ai.output")
    listed = [fields(call) for call in items(structured(output))]
    if attributes.get("gen_ai.operation.name") != "call_llm":
        return {_OUTPUT: output}
    reply = {"role": "assistant", "content": as_text(output)}
    if any("tool.name" in call or "tool.args" in call for call in listed):
        calls = [{"name": call.get("tool.name"), "args": call.get("tool.args")} for call in listed]
        return {"gen_ai.output.messages": [{"role": "assistant", "tool_calls": calls}]}
    return {"gen_ai.output.messages": [reply]}


# Each convention, and the attributes by which it is known.
_VENDORS: list[tuple[tuple[str, ...], Callable[[Fields], Fields]]] = [
    (("langfuse.observation.type", "langfuse.observation.input"), _langfuse),
    (("langsmith.span.kind",), _langsmith),
    (("mlflow.spanType", "mlflow.spanInputs"), _mlflow),
    (("ai.operationId",), _vercel),
    (("gen_ai.output",), _any_agent),
]
