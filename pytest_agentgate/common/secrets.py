"""Keeps keys out of every file, message and prompt."""

import json
import os
import re
from typing import Any

from pytest_agentgate.common.jsonio import dumps

MASK = "[redacted]"
_SECRET_NAME = re.compile(
    r"(?i)(^|[_-])((api|access|secret|private)?key|token|secret|password|authorization|cookie)$"
)
# Shorter values are placeholders such as "none", which ordinary text contains.
_SHORTEST = 8
_known: tuple[str, ...] = ()


def protect(*values: str | None) -> None:
    """Mask `values` from now on."""
    global _known
    found = {
        form
        for value in values
        if value
        for secret in [re.sub(r"(?i)^(bearer|basic) ", "", value.strip())]
        if len(secret) >= _SHORTEST
        for form in (secret, dumps(secret)[1:-1])
    }
    _known = tuple(sorted(found.union(_known), key=len, reverse=True))


def protect_named(values: Any) -> None:
    """Mask each value in a mapping (the environment, headers) whose name says it is secret."""
    protect(*(str(values[name]) for name in list(values) if _SECRET_NAME.search(name)))


def protect_environment() -> None:
    protect_named(os.environ)


def redact(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, MASK)
    return text


def safe_json(value: Any, *, indent: int | None = None) -> str:
    """Strict JSON with no secret in it. Everything that is stored goes through here."""
    text = dumps(value, indent=indent)
    if any(secret in text for secret in _known):
        return dumps(_redacted(json.loads(text)), indent=indent)
    return text


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {redact(key): _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value
