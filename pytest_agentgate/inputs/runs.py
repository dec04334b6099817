"""Turns whatever an agent returned, or a dataset stored, into a `Run`."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pytest_agentgate.common.jsonio import as_text, plain
from pytest_agentgate.model.run import Run, Step, ToolCall

_ERROR = re.compile(r"\s*(Error\b(?!-)|ERROR\b|error:|Traceback \(|\w+(Error|Exception):)")


def to_run(value: Any) -> Run:
    """Text and data are the output itself; a transcript or an SDK's result is unpacked."""
    if isinstance(value, Run):
        return value
    if isinstance(value, str):
        return Run(value)
    data = plain(value)
    if isinstance(data, list) and data and all(isinstance(m, dict) and "role" in m for m in data):
        return _from_messages(data)
    return Run(data)


def _from_messages(messages: list[Mapping[str, Any]]) -> Run:
    steps: list[Step] = []
    waiting: list[ToolCall] = []
    for turn, message in enumerate(messages):
        text = as_text(message.get("content"))
        if message["role"] == "tool":
            call = next(call for call in waiting if call.id == message.get("tool_call_id"))
            waiting.remove(call)
            call.result, call.error = text, text if _ERROR.match(text) else None
            continue
        if text:
            steps.append(Step(message["role"], text))
        for request in message.get("tool_calls") or ():
            call = ToolCall(request["function"]["name"], id=request.get("id"), turn=turn)
            try:
                call.args = json.loads(request["function"]["arguments"])
            except ValueError:
                call.invalid_args = request["function"]["arguments"]
            waiting.append(call)
            steps.append(Step("tool", call=call))
    said = [step.text for step in steps if step.kind == "assistant"]
    asked = [step.text for step in steps if step.kind == "user"]
    return Run(said[-1] if said else None, steps, input=asked[0] if asked else None)
