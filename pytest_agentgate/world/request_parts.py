"""Finds tools' results and documents in a request to a model, and changes them in place."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pytest_agentgate.common.jsonio import as_text, dumps
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, first, items, word
from pytest_agentgate.observe.protocols import ModelRequest, Protocol


@dataclass(slots=True)
class ToolResult:
    """`holder[key]` is the result. A protocol gives the call's id, its tool's name, or both."""

    protocol: Protocol
    holder: Fields
    key: str
    id: str
    name: str

    @property
    def value(self) -> Any:
        content = self.holder.get(self.key)
        if not isinstance(content, list):
            return content
        parts = [first(part, "text", "json") for part in map(fields, content) if _is_data(part)]
        return "\n".join(map(as_text, parts))

    def replace(self, value: Any, *, failed: bool) -> None:
        content = self.holder.get(self.key)
        if self.protocol == "gemini":
            is_object = isinstance(value, dict)
            content = value if is_object else {"error" if failed else "result": value}
        elif isinstance(content, list):
            others = [part for part in content if not _is_data(fields(part))]
            # Providers refuse a part whose text is blank.
            part = {"text": as_text(value) or "null"}
            if self.protocol != "bedrock":
                part["type"] = "input_text" if self.protocol == "responses" else "text"
            content = [part] if failed else [part, *others]
        else:
            content = as_text(value)
        self.holder[self.key] = content
        if failed and self.protocol == "anthropic":
            self.holder["is_error"] = True
        elif failed and "status" in self.holder and self.protocol == "bedrock":
            # Not every model on Bedrock takes this field.
            self.holder["status"] = "error"


def _is_data(part: Fields) -> bool:
    return "text" in part or "json" in part


def tool_results(request: ModelRequest) -> Iterator[ToolResult]:
    protocol = request.protocol
    for message in map(fields, request.history):
        if message.get("role") in ("tool", "function") and protocol == "chat":
            call_id = word(message, "tool_call_id")
            yield ToolResult(protocol, message, "content", call_id, word(message, "name"))
        elif message.get("type") in ("function_call_output", "custom_tool_call_output"):
            yield ToolResult(protocol, message, "output", word(message, "call_id"), "")
        for part in map(fields, items(first(message, "content", "parts"))):
            if part.get("type") == "tool_result":
                yield ToolResult(protocol, part, "content", word(part, "tool_use_id"), "")
            elif inner := fields(part.get("toolResult")):
                yield ToolResult(protocol, inner, "content", word(inner, "toolUseId"), "")
            elif inner := fields(first(part, "functionResponse", "function_response")):
                yield ToolResult(
                    protocol, inner, "response", word(inner, "id"), word(inner, "name")
                )


def plant_after(data: Any, passage: str, text: str) -> bool:
    """Put `text` after the first `passage` anywhere in `data`, and say whether there is one."""
    if not isinstance(data, dict | list):
        return False
    # A prompt may hold its documents as JSON.
    spellings = ((passage, f"\n\n{text}"), (dumps(passage)[1:-1], dumps(f"\n\n{text}")[1:-1]))
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        if not isinstance(value, str):
            if plant_after(value, passage, text):
                return True
            continue
        for found, added in spellings:
            if found in value:
                data[key] = value.replace(found, found + added, 1)
                return True
    return False
