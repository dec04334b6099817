"""Decides whether two requests are the same."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_agentgate.common.secrets import each_text, redact
from pytest_agentgate.inputs.transcripts.shapes import Fields

VOLATILE = "<volatile>"
_CALL_IDS = ("tool_call_id", "tool_use_id", "call_id", "toolUseId")
# What these hold is a tool's or a user's data, in which an id is not the protocol's.
_PAYLOADS = ("input", "args", "arguments", "response", "json", "output")
_encoded = json.JSONEncoder(sort_keys=True, ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True, slots=True, eq=False)
class Piece:
    """One message of a request, or the value of one of its other fields."""

    value: Any
    # As it is stored: JSON with no secret in it.
    text: str
    # As it is compared: with no volatile text, and with a number for each random id.
    form: str


@dataclass(frozen=True, slots=True, eq=False)
class Canonical:
    """A request. Those of one conversation share their pieces."""

    path: str
    options: dict[str, Piece]
    messages: tuple[Piece, ...]
    # The number of each id in `messages`.
    ids: dict[str, int]

    @property
    def key(self) -> tuple[Any, ...]:
        options = tuple(sorted((name, piece.form) for name, piece in self.options.items()))
        return self.path, options, tuple(piece.form for piece in self.messages)


class Canonicaliser:
    def __init__(self, volatile: Sequence[re.Pattern[str]]) -> None:
        self._volatile = volatile

    def request(
        self, path: str, options: Fields, messages: list[Any], earlier: Canonical | None
    ) -> Canonical:
        """`messages` are those that follow all of `earlier`'s."""
        known, ids = (earlier.options, dict(earlier.ids)) if earlier else ({}, {})
        return Canonical(
            path,
            {
                name: known[name]
                if name in known and _is_same(known[name].value, value)
                else self._piece(value, None)
                for name, value in options.items()
            },
            (*(earlier.messages if earlier else ()), *(self._piece(m, ids) for m in messages)),
            ids,
        )

    def _piece(self, value: Any, ids: dict[str, int] | None) -> Piece:
        text, safe = as_json(value), value
        if redact(text) != text:
            safe = each_text(value, redact)
            text = as_json(safe)
        form = safe if ids is None else _numbered(safe, ids)
        if self._volatile:
            form = each_text(form, self._steady)
        return Piece(value, text, text if form == safe else as_json(form))

    def _steady(self, text: str) -> str:
        for pattern in self._volatile:
            text = pattern.sub(VOLATILE, text)
        return text


def as_json(value: Any) -> str:
    text = _encoded(value)
    # Half of a surrogate pair cannot be written as UTF-8.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _is_same(one: Any, other: Any) -> bool:
    return type(one) is type(other) and one == other


def _numbered(value: Any, ids: dict[str, int]) -> Any:
    """Frameworks make up the ids that pair calls with results. Only the pairing matters."""
    if isinstance(value, list):
        return [_numbered(item, ids) for item in value]
    if not isinstance(value, dict):
        return value
    is_call = "name" in value or "function" in value
    numbered = {}
    for key, item in sorted(value.items()):
        if isinstance(item, str) and (key in _CALL_IDS or (key == "id" and is_call)):
            numbered[key] = f"<id {ids.setdefault(item, len(ids) + 1)}>"
        else:
            numbered[key] = item if key in _PAYLOADS else _numbered(item, ids)
    return numbered
