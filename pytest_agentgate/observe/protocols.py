"""Tells a request to a model from any other, and finds the parts of one."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from pytest_agentgate.inputs.transcripts.exchanges import request_messages
from pytest_agentgate.inputs.transcripts.shapes import Fields, fields, word

Protocol = Literal["chat", "responses", "anthropic", "gemini", "bedrock"]

# How each protocol's path ends. Gateways and clouds put their own prefixes before it.
_PATH = re.compile(
    r"(?:(?P<chat>/chat/completions)"
    r"|(?P<responses>/responses)"
    r"|(?P<anthropic>/messages|:rawPredict|:streamRawPredict|/invoke|/invoke-with-response-stream)"
    r"|(?P<gemini>:generateContent|:streamGenerateContent)"
    r"|(?P<bedrock>/model/.+/converse(?:-stream)?))/?$"
)
_MODEL_IN_PATH = re.compile(r"/(?:models?|deployments)/(.+?)(?::\w+|/chat/completions|/[\w-]+)/?$")
_STREAMING_PATHS = (":streamGenerateContent", ":streamRawPredict", "-stream")
# The rest of a query may be a key.
_MEANINGFUL_QUERY = ("alt", "api-version")
_HISTORY: dict[Protocol, str] = {
    "chat": "messages",
    "responses": "input",
    "anthropic": "messages",
    "gemini": "contents",
    "bedrock": "messages",
}


@dataclass(frozen=True, slots=True)
class ModelRequest:
    """A request to a model. It holds no header, and nothing of the address that may be a key."""

    protocol: Protocol
    host: str
    path: str
    # Empty where the body could not be read.
    data: Fields

    @property
    def history_key(self) -> str:
        return _HISTORY[self.protocol]

    @property
    def history(self) -> list[Any]:
        """The messages so far."""
        return list(request_messages(self.data) or ())

    @property
    def model(self) -> str | None:
        if name := word(self.data, "model"):
            return name
        named = _MODEL_IN_PATH.search(self.path.partition("?")[0])
        return named[1] if named else None

    @property
    def streams(self) -> bool:
        path = self.path.partition("?")[0]
        return self.data.get("stream") is True or path.endswith(_STREAMING_PATHS)


def model_request(url: str, body: bytes | str | None) -> ModelRequest | None:
    """The request that this POST is, or None if it is not for a model."""
    parts = urlsplit(url)
    path = unquote(parts.path)
    match = _PATH.search(path)
    if not match and not _may_offer_tools(path, body):
        return None
    protocol: Protocol = match.lastgroup if match else "chat"  # type: ignore[assignment]
    try:
        data = fields(json.loads(body or ""))
    except (ValueError, RecursionError):
        data = {}
    # Any other API, such as Ollama's own, is known by its body. Its reply is read, or is unknown.
    if not match and not (word(data, "model") and data.get("messages") and data.get("tools")):
        return None
    # Other services have paths that end like these two, so the body must bear the marks too.
    if protocol == "responses" and not ("model" in data or "id" in fields(data.get("prompt"))):
        return None
    if protocol == "anthropic" and not (
        "messages" in data and data.keys() & {"model", "anthropic_version"}
    ):
        return None
    if query := [pair for pair in parse_qsl(parts.query) if pair[0] in _MEANINGFUL_QUERY]:
        path += f"?{urlencode(query)}"
    return ModelRequest(protocol, parts.hostname or "", path, data)


def _may_offer_tools(path: str, body: bytes | str | None) -> bool:
    """A quick look, since every POST gets it. Counting tokens takes a model's request too."""
    if "token" in path.rstrip("/").rpartition("/")[2].lower():
        return False
    return b'"tools"' in body if isinstance(body, bytes) else '"tools"' in (body or "")
