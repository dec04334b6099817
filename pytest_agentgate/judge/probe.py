"""Finds out with one call whether an endpoint can judge, and what it supports."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

from pytest_agentgate.common.errors import CallError, StopRun
from pytest_agentgate.judge.config import Judge
from pytest_agentgate.judge.endpoint import Completion, Endpoint, Messages
from pytest_agentgate.judge.refusals import SteppedDown, Transient
from pytest_agentgate.judge.reply import InvalidReply, object_schema, read_reply

_FIRST, _LAST = "walnut", "harbour"
_INSTRUCTIONS = (
    "The text gives a first and a last code word. "
    'Reply with one JSON object: {"first": "...", "last": "..."}'
)
# Only the schema names `schema_seen`, so a reply that has it shows that the schema was applied.
_SCHEMA = object_schema(
    {
        "first": {"type": "string"},
        "last": {"type": "string"},
        "schema_seen": {"type": "integer", "enum": [1]},
    }
)
# About ten tokens.
_FILLER = "There is no code word on this line here.\n"

Support = Literal["accepted", "refused", "not sent"]


@dataclass(slots=True)
class Findings:
    model: str
    usable: bool = False
    problem: str | None = None
    calls: int = 0
    # All that follows is None where no completion came.
    seconds: float | None = None
    response_format: Literal["json_schema", "json_object", "none"] | None = None
    schema_applied: bool | None = None
    temperature: Support | None = None
    token_cap_field: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    refusals: list[str] = field(default_factory=list)


async def probe(judge: Judge, deadline: float, prompt_tokens: int = 0) -> Findings:
    """It calls again only without a field that was refused. `prompt_tokens` pads the prompt."""
    found, endpoint = Findings(judge.model), Endpoint(judge, deadline)
    filler = _FILLER * (prompt_tokens // 10)
    text = f"The first code word is {_FIRST}.\n{filler}The last code word is {_LAST}."
    messages = [{"role": "system", "content": _INSTRUCTIONS}, {"role": "user", "content": text}]
    try:
        completion = await _completion(endpoint, messages, found)
        _note_support(found, endpoint, completion)
        reply = read_reply(completion.text(judge), _with_words)
    except InvalidReply as error:
        found.problem = f"the reply is unusable: {error}"
    except (StopRun, CallError, Transient) as error:
        found.problem = str(error)
    else:
        found.schema_applied = "schema_seen" in reply
        found.problem = _misread(reply, padded=bool(filler))
        found.usable = found.problem is None
    finally:
        await endpoint.close()
    return found


async def _completion(endpoint: Endpoint, messages: Messages, found: Findings) -> Completion:
    # Made now, so that the time taken is the endpoint's alone.
    endpoint.add_client()
    while True:
        found.calls += 1
        started = time.perf_counter()
        try:
            completion = await endpoint.complete(messages, _SCHEMA)
        except SteppedDown as refusal:
            found.refusals.append(str(refusal))
        else:
            found.seconds = round(time.perf_counter() - started, 2)
            return completion


def _note_support(found: Findings, endpoint: Endpoint, completion: Completion) -> None:
    accepted = endpoint.accepted
    found.response_format = accepted.get("response_format", "none")
    if endpoint.judge.temperature is None:
        found.temperature = "not sent"
    else:
        found.temperature = "accepted" if "temperature" in accepted else "refused"
    found.token_cap_field = next((name for name in accepted if name.startswith("max_")), None)
    found.prompt_tokens = completion.prompt_tokens
    found.completion_tokens = completion.completion_tokens


def _with_words(reply: dict[str, Any]) -> dict[str, Any]:
    if not {"first", "last"} <= reply.keys():
        raise InvalidReply("its JSON lacks the fields that were asked for")
    return reply


def _misread(reply: dict[str, Any], *, padded: bool) -> str | None:
    if _FIRST in str(reply["first"]).lower() and _LAST in str(reply["last"]).lower():
        return None
    if padded:
        return (
            "the model missed one end of the long prompt, so the server may have trimmed it; "
            "raise its context size (Ollama: OLLAMA_CONTEXT_LENGTH)"
        )
    return "the model could not copy two words from the prompt; a judge must quote, so use another"
