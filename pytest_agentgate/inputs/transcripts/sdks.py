"""The responses and results of SDKs, each known by marks that plain data doesn't have."""

from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.transcripts.endings import finish_reason
from pytest_agentgate.inputs.transcripts.exchanges import tool_names
from pytest_agentgate.inputs.transcripts.messages import (
    is_conversation,
    read_message,
    read_messages,
)
from pytest_agentgate.inputs.transcripts.parts import read_content
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word
from pytest_agentgate.inputs.transcripts.transcript import Transcript
from pytest_agentgate.inputs.transcripts.usage import token_count
from pytest_agentgate.model.run import Run

_STILL_STREAMING = "the agent returned a stream that has not ended; read it to its end"


def sdk_run(value: Any, data: Fields) -> Run | None:
    """The run in an agent framework's result object."""
    if "new_items" in data and "final_output" in data:
        return _openai_agents(data, data.get("input"), data["new_items"])
    if "$schemaVersion" in data and "generated_items" in data:
        return _openai_agents(data, data.get("original_input"), data["generated_items"])
    if callable(getattr(value, "all_messages", None)):
        return _pydantic_ai(value)
    if "_state" in data and "message_history" in fields(data["_state"]):
        state = fields(data["_state"])
        return _with_output(state["message_history"], data.get("output"), state.get("usage"))
    if "interrupts" in data and "value" in data:
        return _graph_state(fields(data["value"]), data["interrupts"])
    if data.get("__interrupt__"):
        return _graph_state(data, data["__interrupt__"])
    if "text" in data and "finishReason" in data and ("steps" in data or "toolCalls" in data):
        return _vercel(data)
    return None


def _graph_state(state: Fields, interrupts: Any) -> Run:
    """A LangGraph that is paused answers with the question that it waits on."""
    asked = [fields(interrupt).get("value", interrupt) for interrupt in items(interrupts)]
    output = (asked[0] if len(asked) == 1 else asked) if asked else state.get("structured_response")
    if not is_conversation(state.get("messages")):
        return Run(output if asked else state, sees_tools=False)
    return _with_output(state["messages"], output)


def _vercel(result: Fields) -> Run:
    """The result of `generateText`, whose own `toolCalls` are those of its last step alone."""
    transcript = Transcript()
    steps = [fields(step) for step in items(result.get("steps"))]
    for step in steps or [result]:
        calls = [{**fields(call), "type": "tool-call"} for call in items(step.get("toolCalls"))]
        results = [{**fields(r), "type": "tool-result"} for r in items(step.get("toolResults"))]
        reply = {
            "role": "assistant",
            "content": step.get("content") or [*calls, *results, step.get("text")],
            "usage": step.get("usage"),
            "model": word(fields(step.get("response")), "modelId"),
            "finish_reason": finish_reason(step),
        }
        read_message(transcript, reply)
        transcript.check(step, but=("content", "request"))
    transcript.check(result, but=("steps", "content", "request"))
    return transcript.run(first(result, "output", "experimental_output"))


def _pydantic_ai(result: Any) -> Run:
    if getattr(result, "is_complete", True) is False:
        raise UsageError(_STILL_STREAMING)
    # A property in newer releases, and a method in older ones.
    usage = getattr(result, "usage", None)
    usage = usage if token_count(usage) is not None or not callable(usage) else usage()
    return _with_output(result.all_messages(), getattr(result, "output", None), usage)


def _with_output(messages: Any, output: Any, usage: Any = None) -> Run:
    """A run's own `usage` includes the agents to which it delegated, which its messages lack."""
    transcript = Transcript()
    read_messages(transcript, items(messages))
    transcript.tokens = token_count(usage) or transcript.tokens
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
        transcript.offer(tool_names(agent.get("tools")))
        raw = fields(item.get("raw_item"))
        # The model was sent the `str()` of what the tool returned.
        if isinstance(item.get("output"), dict) and isinstance(raw.get("output"), str):
            raw = {**raw, "output": item["output"]}
        if not read_message(transcript, raw):
            transcript.unknown_part(raw)
    responses = items(first(result, "raw_responses", "model_responses"))
    for response in responses:
        transcript.used(fields(response).get("usage"), "", word(fields(response), "response_id"))
    # The context's count includes the agents that ran as tools.
    total = token_count(fields(first(result, "context_wrapper", "context")).get("usage"))
    transcript.tokens = total or transcript.tokens
    return transcript.run(result.get("final_output"))
