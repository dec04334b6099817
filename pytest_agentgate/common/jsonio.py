"""Strict JSON for any value, and digests of it."""

import contextlib
import dataclasses
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

import pydantic_core

# What `json.dumps` makes of text that is not ASCII. JSON within JSON has more backslashes.
_ESCAPED = re.compile(r"(?:(?<!\\)\\+u(?!00[0-7])[0-9a-fA-F]{4})+")


def dumps(value: Any, *, indent: int | None = None) -> str:
    """Valid JSON that encodes as UTF-8: no NaN, no lone surrogate, no escaped Chinese."""
    try:
        return _dump(value, indent)
    except (ValueError, TypeError):
        return _dump(_mended(value, depth=0), indent)


def plain(value: Any) -> Any:
    """`value` as dicts, lists, text, numbers and None."""
    return json.loads(dumps(value))


def as_text(value: Any) -> str:
    """Text as it is, nothing as the empty text, and any other value as JSON."""
    if isinstance(value, str):
        return value
    # A dataset's `19.90` is a float that remembers how it was typed.
    if isinstance(value, float):
        return str(value)
    return "" if value is None else dumps(value)


def structured(value: Any) -> Any:
    """The object or list that `value` spells in JSON, if it is such a text; else `value`."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def unescaped(text: str) -> str:
    """For a reader: JSON's escapes of letters that are not ASCII, as those letters."""

    def decoded(match: re.Match[str]) -> str:
        letters: str = json.loads('"' + re.sub(r"\\+", r"\\", match[0]) + '"')
        return letters if letters.isprintable() else match[0]

    return _ESCAPED.sub(decoded, text) if "\\u" in text else text


def digest(*values: Any, length: int = 16) -> str:
    """A fingerprint that ignores the order of keys and is the same in every process."""
    try:
        text = _CANONICAL.encode(values)
    except (TypeError, ValueError):
        text = _CANONICAL.encode(plain(values))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def _dump(value: Any, indent: int | None) -> str:
    return pydantic_core.to_json(
        value, indent=indent, inf_nan_mode="null", fallback=_unknown
    ).decode()


def _unknown(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _canonical(value: Any) -> Any:
    # A set's order differs between processes.
    return sorted(value, key=dumps) if isinstance(value, set | frozenset) else plain(value)


_CANONICAL = json.JSONEncoder(sort_keys=True, default=_canonical)
_DEEPEST = 100


def _mended(value: Any, depth: int) -> Any:
    """Replace what JSON cannot hold: broken text, raw bytes, and cycles."""
    if depth > _DEEPEST:
        return "(nested too deeply)"
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if hasattr(value, "model_dump"):
        value = value.model_dump()
    elif dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {_mended(str(k), 0): _mended(v, depth + 1) for k, v in value.items()}
    if isinstance(value, list | tuple | set):
        return [_mended(item, depth + 1) for item in value]
    return value
