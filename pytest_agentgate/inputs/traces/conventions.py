"""What each convention calls a span's kind, messages, tool call and documents."""

import ast
import contextlib
import re
from typing import Any, Literal

from pytest_agentgate.common.jsonio import as_text, plain, structured
from pytest_agentgate.inputs.traces.spans import Span
from pytest_agentgate.inputs.transcripts.messages import is_message, read_message
from pytest_agentgate.inputs.transcripts.parts import is_result, read_content
from pytest_agentgate.inputs.transcripts.sdks import read_response
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word
from pytest_agentgate.inputs.transcripts.steps import new_call, settle
from pytest_agentgate.inputs.transcripts.transcript import Transcript, token_count
from pytest_agentgate.model.run import ToolCall

# A `check` is a guardrail or an evaluator: the model calls inside it are not the agent's.
Kind = Literal["llm", "tool", "agent", "chain", "retriever", "check"]

_KINDS: dict[str, Kind | None] = {
    **dict.fromkeys(("llm", "chat", "text_completion", "completion", "generate_content"), "llm"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("chain", "workflow", "task", "invoke_workflow"), "chain"),
    **dict.fromkeys(("retriever", "retrieval"), "retriever"),
    **dict.fromkeys(("guardrail", "evaluator"), "check"),
    **dict.fromkeys(("embedding", "embeddings", "reranker", "rerank", "create_agent"), None),
}
_KIND_KEYS = (
    *("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind"),
    *("llm.request.type", "gen_ai.span.kind"),
)
_ADK = "gcp.vertex.agent."
_LLM_MARKS = (
    *("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.prompt", "gen_ai.prompt.0.role"),
    *("gen_ai.prompt.0.content", "llm.input_messages.0.message.role", f"{_ADK}llm_request"),
)
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")
_INPUTS = ("input.value", "traceloop.entity.input", "gen_ai.task.input")
_OUTPUTS = ("output.value", "traceloop.entity.output", "gen_ai.task.output")


def kind_of(span: Span) -> Kind | None:
    """None for infrastructure. Ids such as `gen_ai.conversation.id` get copied onto any span."""
    attributes = span["attributes"]
    # Google ADK sums up parallel calls, which have spans of their own, in one more.
    if word(attributes, "gen_ai.tool.name").startswith("(merged"):
        return None
    for key in _KIND_KEYS:
        if key in attributes and (name := word(attributes, key).lower()) in _KINDS:
            return _KINDS[name]
    if "gen_ai.tool.name" in attributes or f"{_ADK}tool_call_args" in attributes:
        return "tool"
    if "final_result" in attributes or span["name"].startswith("agent_run ["):
        return "agent"
    if any(key in attributes for key in _LLM_MARKS) or _event_messages(span) != ([], []):
        return "llm"
    return None


def agent_name(span: Span) -> str:
    keys = ("gen_ai.agent.name", "agent.name", "agent_name", "graph.node.id")
    name = span["name"].removeprefix("invoke_agent ").removesuffix(".agent")
    return word(span["attributes"], *keys) or name.removeprefix("agent_run [").removesuffix("]")


def tool_name(span: Span) -> str:
    name = word(span["attributes"], "gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    return name or span["name"].removeprefix("execute_tool ").removesuffix(".tool")


def model_name(span: Span) -> str:
    keys = ("gen_ai.response.model", "llm.model_name", "gen_ai.request.model")
    return word(span["attributes"], *keys)


def tokens(span: Span) -> int | None:
    get = span["attributes"].get
    usage = {
        "total_tokens": get("llm.token_count.total") or get("gen_ai.usage.total_tokens"),
        "input_tokens": get("gen_ai.usage.input_tokens", get("llm.token_count.prompt")),
        "output_tokens": get("gen_ai.usage.output_tokens", get("llm.token_count.completion")),
        "prompt_tokens": get("gen_ai.usage.prompt_tokens"),
        "completion_tokens": get("gen_ai.usage.completion_tokens"),
    }
    return token_count(usage)


def given(span: Span) -> Any:
    """The input of a span that is not a model call, as the instrumentation wrote it."""
    return first(span["attributes"], *_INPUTS)


def returned(span: Span) -> Any:
    return first(span["attributes"], "final_result", *_OUTPUTS)


def prompt(span: Span) -> Transcript:
    """The messages that a model or an agent was given."""
    attributes = _with_event_attributes(span)
    request = fields(structured(attributes.get(f"{_ADK}llm_request")))
    messages = (
        structured(first(attributes, "gen_ai.input.messages", "gen_ai.prompt"))
        or _indexed(attributes, "llm.input_messages.")
        or _indexed(attributes, "gen_ai.prompt.")
        or request.get("contents")
        or _event_messages(span)[0]
        or structured(attributes.get("llm.prompts"))
    )
    if not messages and kind_of(span) == "llm":
        messages = structured(given(span))
    if isinstance(messages, dict):
        messages = first(messages, "messages", "input", "contents", "prompt") or [messages]
    transcript = Transcript()
    rules = structured(attributes.get("gen_ai.system_instructions"))
    read_content(
        transcript, "system", rules or fields(request.get("config")).get("system_instruction")
    )
    for message in items(messages) if isinstance(messages, list) else [messages]:
        read_message(transcript, message if fields(message) else {"content": message}, "user")
    return transcript


def reply(span: Span) -> Transcript:
    """What a model or an agent answered."""
    attributes = _with_event_attributes(span)
    response = fields(structured(attributes.get(f"{_ADK}llm_response")))
    messages = (
        structured(first(attributes, "gen_ai.output.messages", "gen_ai.completion"))
        or _indexed(attributes, "llm.output_messages.")
        or _indexed(attributes, "gen_ai.completion.")
        or response.get("content")
        or _event_messages(span)[1]
    )
    transcript = Transcript()
    if not messages:
        messages = returned(span) if kind_of(span) == "llm" else None
        if not messages or read_response(transcript, structured(messages)):
            return transcript
    listed = items(messages) or [messages]
    if not fields(listed[0]).keys() & {"role", "parts", "content", "tool_calls"}:
        listed = [{"content": as_text(messages)}]
    for message in listed:
        read_message(transcript, message, "assistant")
    return transcript


def execution(span: Span) -> ToolCall:
    """The call that a tool span records."""
    attributes = span["attributes"]
    id = word(attributes, "gen_ai.tool.call.id", "tool_call.id", "tool.id")
    keys = ("gen_ai.tool.call.arguments", f"{_ADK}tool_call_args", "tool_arguments")
    arguments = first(attributes, *keys, "tool_call.function.arguments")
    keys = ("gen_ai.tool.call.result", f"{_ADK}tool_response", "tool_response")
    result = first(attributes, *keys, *_OUTPUTS)
    if arguments is None and (arguments := given(span)) is not None:
        # A free-form input is the tool's one argument, not the agent's mistake.
        arguments = fields(_literal(arguments)) or (
            {"input": arguments} if arguments != "{}" else {}
        )
    if span["events"]:
        asked, answered = _event_messages(span)
        if arguments is None and asked:
            arguments = first(asked[0], "parts", "content")
        if result is None and answered:
            blocks = first(answered[0], "parts", "content")
            result = "\n".join(word(fields(block), "text") for block in items(blocks)) or blocks
    call = new_call(tool_name(span), _unwrapped_arguments(arguments), id)
    result, failed = _unwrapped_result(result)
    settle(call, result, span["error"] or failed or attributes.get("gen_ai.tool.status") == "error")
    return call


def documents(span: Span) -> list[Any]:
    attributes = span["attributes"]
    found = structured(attributes.get("gen_ai.retrieval.documents"))
    return list(items(found)) or _indexed(attributes, "retrieval.documents.")


def _literal(value: Any) -> Any:
    """Several instrumentations write Python's `str()` of a dict in place of JSON."""
    value = structured(value)
    if isinstance(value, str) and value.startswith("{'") and len(value) < 100_000:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError):
            return plain(ast.literal_eval(value))
    return value


def _unwrapped_arguments(arguments: Any) -> Any:
    """Decorators record the Python call, and LangChain callbacks their own parameters."""
    data = fields(_literal(arguments))
    if "input_str" in data:
        text = data["input_str"]
        return fields(data.get("inputs")) or fields(_literal(text)) or {"input": text}
    if isinstance(data.get("kwargs"), dict) and isinstance(data.get("args", []), list):
        positional = data.get("args") or []
        if len(positional) == 1 and isinstance(positional[0], dict):
            return positional[0] | data["kwargs"]
        return data["kwargs"] | ({"args": positional} if positional else {})
    return data or arguments


def _unwrapped_result(result: Any) -> tuple[Any, bool]:
    """The result inside a framework's own wrapper, and whether the wrapper says it failed."""
    data = fields(structured(result))
    if data.keys() == {"output", "kwargs"}:
        result = data["output"]
        data = fields(result)
    if "raw_output" in data and "tool_name" in data:
        return data["raw_output"], data.get("is_error") is True
    message = fields(first(data, "kwargs", "data")) or data
    if "tool_call_id" in message and is_message(data):
        return message.get("content"), message.get("status") == "error"
    return result, False


def _with_event_attributes(span: Span) -> Fields:
    """An event may carry the content attributes in the span's place."""
    attributes = span["attributes"]
    for event in span["events"]:
        if event["name"].startswith(("gen_ai.client.inference", "gen_ai.content.")):
            attributes = event["attributes"] | attributes
    return attributes


def _event_messages(span: Span) -> tuple[list[Fields], list[Fields]]:
    """The prompt and the reply, in the older form of one event for each message."""
    events = [(event["name"], event["attributes"]) for event in span["events"]]
    # pydantic-ai keeps them in one attribute.
    stored = map(fields, items(structured(span["attributes"].get("events"))))
    events += ((word(event, "event.name"), event) for event in stored)
    asked, answered = [], []
    for name, attributes in events:
        if (match := _MESSAGE_EVENT.fullmatch(name)) or name == "gen_ai.choice":
            body = fields(structured(first(attributes, "gen_ai.event.content", "body")))
            message = _event_message(body or _nested(attributes))
            if match:
                asked.append({"role": match[1], "tool_call_id": message.get("id"), **message})
            else:
                answered.append({"role": "assistant", **message})
    return asked, answered


def _event_message(body: Fields) -> Fields:
    inner = structured(body.get("message"))
    if isinstance(inner, dict):
        body = body | inner
    elif inner is not None:
        body = body | {"content": body["message"]}
    message = body | {"tool_calls": items(structured(body.get("tool_calls")))}
    # An attribute holds a list of content blocks as JSON text.
    blocks = structured(body.get("content"))
    if items(blocks) and all(_is_block(block) for block in blocks):
        message["content"] = blocks
    return message


def _is_block(value: Any) -> bool:
    data = fields(value)
    kind = word(data, "type")
    known = kind in ("text", "tool_use", "image", "image_url", "thinking", "input_text")
    return known or is_result(data) or data.keys() == {"text"}


# OpenInference repeats the type of each object in the path to its fields.
_TYPE_NAMES = {"message", "message_content", "tool_call", "document"}


def _indexed(attributes: Fields, prefix: str) -> list[Any]:
    """The list that attributes such as `prefix.0.role` spell out."""
    found = {
        key[len(prefix) :]: value for key, value in attributes.items() if key.startswith(prefix)
    }
    entries = [fields(entry) for entry in _in_order(_nested(found, _TYPE_NAMES))]
    if "documents" in prefix:
        return entries
    for entry in entries:
        if name := entry.get("function_call_name"):
            arguments = entry.get("function_call_arguments_json")
            entry["function_call"] = {"name": name, "arguments": arguments}
        if contents := items(entry.get("contents")):
            text = entry.get("content")
            repeats = not text or any(fields(part).get("text") for part in contents)
            entry["content"] = contents if repeats else [text, *contents]
    return [_event_message(entry) for entry in entries]


def _nested(flat: Fields, skipped: Any = ()) -> Fields:
    root: Fields = {}
    for key, value in flat.items():
        *path, last = key.split(".")
        node = root
        for name in path:
            if name not in skipped:
                if not isinstance(node.get(name), dict):
                    node[name] = {}
                node = node[name]
        node[last] = value
    for entry in root.values() if skipped else [root]:
        for key in ("tool_calls", "contents"):
            if isinstance(fields(entry).get(key), dict):
                entry[key] = _in_order(entry[key])
    return root


def _in_order(numbered: Fields) -> list[Any]:
    indexes = sorted((key for key in numbered if key.isdecimal()), key=lambda key: (len(key), key))
    return [numbered[index] for index in indexes]
