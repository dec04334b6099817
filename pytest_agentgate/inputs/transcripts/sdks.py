"""The responses and results of SDKs, each known by marks that plain data doesn't have."""

from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.transcripts.messages import is_message, read_message, read_messages
from pytest_agentgate.inputs.transcripts.parts import read_content
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word
from pytest_agentgate.inputs.transcripts.transcript import Transcript, token_count
from pytest_agentgate.model.run import Run

_STILL_STREAMING = "the agent returned a stream that has not ended; read it to its end"


def read_response(transcript: Transcript, value: Any) -> bool:
    """Add one reply of a model's API, and say whether it was one."""
    data = fields(value)
    choice = fields(next(iter(items(first(data, "choices", "candidates"))), None))
    message = first(choice, "message", "content")
    if is_message(message) or data.get("object") == "chat.completion":
        # The other choices are alternatives, not later steps.
        read_message(transcript, message, "assistant")
    elif data.get("object") == "response" and "output" in data:
        transcript.say("system", word(data, "instructions"))
        for item in items(data["output"]):
            read_message(transcript, item)
    elif is_message(value):
        return read_message(transcript, value)
    else:
        return False
    usage = first(data, "usage", "usage_metadata", "usageMetadata")
    transcript.used(usage, word(data, "model", "model_version", "modelVersion"))
    return True


def sdk_run(value: Any, data: Fields) -> Run | None:
    """The run in an agent framework's result object."""
    if "new_items" in data and "final_output" in data:
        return _openai_agents(data, data.get("input"), data["new_items"])
    if "$schemaVersion" in data and "generated_items" in data:
        return _openai_agents(data, data.get("original_input"), data["generated_items"])
    if callable(getattr(value, "all_messages", None)):
        return _pydantic_ai(value)
    if "_state" in data and "message_history" in fields(data["_state"]):
        return _with_output(fields(data["_state"])["message_history"], data.get("output"))
    if type(value).__name__ == "GraphOutput" and "value" in data:
        state = fields(data["value"])
        return _with_output(state.get("messages"), state.get("structured_response"))
    return None


def _pydantic_ai(result: Any) -> Run:
    if getattr(result, "is_complete", True) is False:
        raise UsageError(_STILL_STREAMING)
    return _with_output(result.all_messages(), getattr(result, "output", None))


def _with_output(messages: Any, output: Any) -> Run:
    transcript = Transcript()
    read_messages(transcript, items(messages))
    return transcript.run(output)


def _openai_agents(result: Fields, asked: Any, new_items: Any) -> Run:
    if result.get("is_complete") is False:
        raise UsageError(_STILL_STREAMING)
    transcript = Transcript()
    if isinstance(asked, str):
        read_content(transcript, "user", asked)
    for message in items(asked):
        read_message(transcript, message)
    for item in map(fields, items(new_items)):
        agent = fields(item.get("agent"))
        transcript.spoken_by(word(agent, "name"))
        transcript.model = (
            word(agent, "model") or word(fields(agent.get("model")), "model") or transcript.model
        )
        raw = fields(item.get("raw_item"))
        # The model was sent the `str()` of what the tool returned.
        if isinstance(item.get("output"), dict) and isinstance(raw.get("output"), str):
            raw = {**raw, "output": item["output"]}
        read_message(transcript, raw)
    responses = items(first(result, "raw_responses", "model_responses"))
    for response in responses:
        transcript.used(fields(response).get("usage"))
    # The context's count includes the agents that ran as tools.
    total = token_count(fields(first(result, "context_wrapper", "context")).get("usage"))
    transcript.tokens = total or transcript.tokens
    return transcript.run(result.get("final_output"))
