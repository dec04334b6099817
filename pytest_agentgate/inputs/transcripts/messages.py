"""One message of any provider or framework."""

from collections.abc import Sequence
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.transcripts import parts, tagged
from pytest_agentgate.inputs.transcripts.endings import finish_reason
from pytest_agentgate.inputs.transcripts.marks import call_of
from pytest_agentgate.inputs.transcripts.shapes import Fields, described, fields, first, items, word
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.model.run import StepKind

_ROLES: dict[str, StepKind] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "customer", "user_input"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent", "bot", "chatbot", "gpt"), "assistant"),
    "model_output": "assistant",
    **dict.fromkeys(("tool", "function", "ipython", "observation"), "tool"),
}
_REPLIES = ("assistant", "model", "ai", "AIMessage", "AIMessageChunk", "response", "function_call")
_BODIES = ("content", "parts", "tool_calls", "function_call", "blocks", "toolCalls")
_CALL_LISTS = ("tool_calls", "toolCalls", "invalid_tool_calls", "function_call", "toolInvocations")
# The keys of a message that are read, or that hold the user's own data.
_USED = {
    *("role", "type", "name", "id", "content", "parts", "parsed", "usage", "usage_metadata"),
    *("reasoning_content", "tool_call_chunks", "response_metadata", "instructions", *_CALL_LISTS),
}
# A message with only these keys has no place for a call, an ending or usage that is not read.
_PLAIN_KEYS = {"role", "content", "tool_calls"}
_RESULT_KEYS = {"role", "content", "tool_call_id", "name"}
# Items of the Responses API that say nothing about what the agent did.
_BOOKKEEPING = {
    *("mcp_list_tools", "mcp_approval_response", "item_reference", "configuration_update"),
    *("compaction", "compaction_trigger", "additional_tools", "tool_search_output", "remove"),
}


def is_message(value: Any) -> bool:
    """A role alone is not enough: a list of users has roles too."""
    data = _unwrapped(value)
    if _role(data):
        return any(key in data for key in _BODIES)
    if parts.is_call_item(data):
        hosted = data["type"] in ("web_search_call", "file_search_call")
        return hosted or "call_id" in data or ("id" in data and "arguments" in data)
    return data.get("type") == "mcp_approval_request"


def is_reply(message: Any) -> bool:
    """Whether a message on its own is a model's, and not data that happens to have its keys."""
    data = _unwrapped(message)
    names = (word(data, "role").lower(), word(data, "type"), word(data, "kind"))
    return any(name in _REPLIES for name in names)


def is_conversation(value: Any) -> bool:
    # Further in, a long list of data would cost a look at each item.
    return any(not isinstance(item, tuple) and is_message(item) for item in items(value)[:20])


def read_messages(transcript: Transcript, messages: Sequence[Any]) -> None:
    for number, message in enumerate(messages, 1):
        if not read_message(transcript, message):
            role = word(_unwrapped(message), "role")
            raise UsageError(
                f"message {number} has the unknown role {role[:40]!r}; "
                "use system, user, assistant or tool"
                if role
                else f"message {number} is {described(message)}; give it a role and content"
            )


def read_message(transcript: Transcript, message: Any, default: StepKind | None = None) -> bool:
    """Add a message, and say whether it was one. `default` stands in for an unknown role."""
    if type(message) is dict and _read_plain(transcript, message):
        return True
    data = _unwrapped(message)
    kind = word(data, "type")
    role = _role(data)
    if role is None and parts.is_call_item(data):
        parts.read_call_item(transcript, data)
    elif role is None and kind in ("reasoning", "thought"):
        transcript.say("reasoning", parts.thought(data))
    elif role is None and kind == "mcp_approval_request":
        transcript.call(*call_of(data))
    elif role is None and kind in _BOOKKEEPING:
        pass
    elif role := role or default:
        if not _role(data) and not any(key in data for key in (*_BODIES, "text")):
            transcript.unknown_part(data)
        _read(transcript, role, data)
    else:
        return False
    return True


def _read_plain(transcript: Transcript, data: Fields) -> bool:
    """A shortcut for the bare messages of Chat Completions, which most transcripts are made of."""
    role, content = data.get("role"), data.get("content")
    if role == "tool":
        id = word(data, "tool_call_id")
        if type(content) is not str or id in transcript.users_calls or data.keys() - _RESULT_KEYS:
            return False
        transcript.result(content, id, word(data, "name"))
        return True
    if not (data.keys() <= _PLAIN_KEYS and (content is None or type(content) is str)):
        return False
    requests = data.get("tool_calls")
    if role in ("user", "system") and content and not requests:
        transcript.end_turn()
        parts.read_content(transcript, _ROLES[role], content)
        return True
    # A reply with both may write the same call twice.
    if role != "assistant" or (requests and (content or type(requests) is not list)):
        return False
    transcript.end_turn()
    start = len(transcript.steps)
    tagged.read_said(transcript, content or "")
    for request in requests or ():
        _read_request(transcript, request)
    transcript.finish_reason, transcript.error = "", None
    if len(transcript.steps) == start:
        _read_silence(transcript, data)
    return True


def _unwrapped(message: Any) -> Fields:
    """LangChain's serialisers wrap a message, and its callers write ("user", "text")."""
    if isinstance(message, tuple) and len(message) == 2:
        return {"role": message[0], "content": message[1]}
    data = fields(message)
    if "lc" in data and items(data.get("id")):
        return {"type": data["id"][-1], **fields(data.get("kwargs"))}
    if "data" in data and "content" in fields(data["data"]) and _role(data):
        return {"type": data.get("type"), **fields(data["data"])}
    if "from" in data and "value" in data:
        data = {"role": data["from"], "content": data["value"]}
    # ShareGPT gives calls a role of their own.
    if data.get("role") in ("function_call", "tool_call") and "content" in data:
        calls = structured(data["content"])
        return {"role": "assistant", "tool_calls": items(calls) or [fields(calls)]}
    return data


def _role(data: Fields) -> StepKind | None:
    name = word(data, "role")
    if role := _ROLES.get(name):
        return role
    if name:
        return _ROLES.get(name.lower().removeprefix("messagerole."))
    if any("part_kind" in fields(part) for part in items(data.get("parts"))[:1]):
        return "assistant" if data.get("kind") == "response" else "user"
    if data.get("kind") in ("request", "response") and data.get("parts") == []:
        return "system"
    return _ROLES.get(word(data, "type").removesuffix("Chunk").removesuffix("Message").lower())


def _read(transcript: Transcript, role: StepKind, data: Fields) -> None:
    transcript.end_turn()
    content = first(data, "content", "parts", "blocks", "text")
    if role == "assistant":
        _read_reply(transcript, data, content)
        transcript.check(data, but=_USED)
    elif role != "tool":
        if (rules := word(data, "instructions")) and not transcript.steps:
            transcript.say("system", rules)
        parts.read_content(transcript, role, content)
        if role == "user" and _role(data):
            # A simulated user may have tools of its own.
            transcript.users_calls.update(call_of(request)[2] for request in _requests(data))
            transcript.check(data, but=_USED)
        else:
            transcript.check(data, but=_USED.difference(_CALL_LISTS))
    elif any(parts.is_result(part) for part in items(content)):
        parts.read_content(transcript, "context", content)
    elif (id := word(data, "tool_call_id", "id")) and id in transcript.users_calls:
        transcript.users_calls.remove(id)
        parts.read_content(transcript, "context", content)
    else:
        # A LangChain message's `id` is its own, not its call's; in tau2-bench it is the call's.
        own_id = data.get("id") if "requestor" in data else None
        parts.read_result(transcript, {**data, "id": own_id, "content": content})


def _read_reply(transcript: Transcript, data: Fields, content: Any) -> None:
    extra = fields(data.get("additional_kwargs"))
    about = fields(data.get("response_metadata"))
    transcript.used(
        first(data, "usage", "usage_metadata") or first(about, "token_usage", "usage"),
        word(data, "model", "model_name") or word(about, "model_name", "model"),
        word(data, "provider_response_id") or word(about, "id") or word(data, "id"),
    )
    if name := word(data, "name"):
        transcript.spoken_by(name)
    thoughts = word(data, "reasoning_content", "reasoning") or word(extra, "reasoning_content")
    transcript.say("reasoning", thoughts)
    start, calls_before = len(transcript.steps), transcript.calls_made
    spoken = word(fields(data.get("audio")), "transcript")
    parts.read_content(transcript, "assistant", content or word(data, "refusal") or spoken)
    if data.get("parsed") is not None:
        transcript.output = data["parsed"]
    # LangChain repeats the calls that are in the content.
    in_content = [step.call for step in transcript.steps[start:] if step.call]
    if content is not None and data.get("parts") and content is not data["parts"]:
        # Vercel 4 has the text in `content`, and again in `parts` with the calls.
        others = [part for part in items(data["parts"]) if fields(part).get("type") != "text"]
        parts.read_content(transcript, "assistant", others)
        in_content = [step.call for step in transcript.steps[start:] if step.call]
    for request in _requests(data) or _requests(extra):
        name, arguments, id = call_of(request)
        twins = [c for c in in_content if c.name == name and c.id == (id or None)]
        if not twins:
            _read_request(transcript, request)
        elif isinstance(arguments, dict):
            # A streamed block keeps the empty input that it started with.
            twins[0].args = twins[0].args or arguments
    transcript.ended(finish_reason(data) or finish_reason(about), calls_before)
    if len(transcript.steps) == start:
        _read_silence(transcript, data)


def _read_request(transcript: Transcript, request: Any) -> None:
    name, arguments, id = call_of(request)
    transcript.call(name, arguments, id)
    if (result := first(fields(request), "result", "output")) is not None:
        transcript.result(result, id, name, parts.error_signal(fields(request)))


def _read_silence(transcript: Transcript, data: Fields) -> None:
    """A reply that gave no step is empty, or has its content under a key that is not known."""
    if _is_unanswered(transcript):
        transcript.output = None
    if data.keys().isdisjoint(_BODIES) and any(
        items(value) or (isinstance(value, str) and len(value.split()) > 1)
        for key, value in data.items()
        if key not in _USED and key != "reasoning"
    ):
        transcript.miss(f"a reply is {described(data)}", "put what it says under `content`")


def _is_unanswered(transcript: Transcript) -> bool:
    """After an empty reply, what the agent said before the user's last message is no answer."""
    spoken = (
        step.kind for step in reversed(transcript.steps) if step.kind in ("user", "assistant")
    )
    return next(spoken, None) == "user"


def _requests(data: Fields) -> list[Any]:
    listed = first(data, "tool_calls", "toolCalls", "toolInvocations")
    requests = [*items(listed), *items(data.get("invalid_tool_calls"))]
    if listed and not items(listed):
        raise UsageError(f"tool_calls is {described(listed)}; make it a list of calls")
    return requests or ([data["function_call"]] if data.get("function_call") else [])
