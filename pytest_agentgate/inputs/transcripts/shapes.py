"""Looking into values whose shape nobody has checked."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.text import clip, counted, listed, printable

Fields = dict[str, Any]


def fields(value: Any) -> Fields:
    """The top level of a mapping or an object, so that live and saved forms read alike."""
    if isinstance(value, dict):
        return value
    if value is None or isinstance(value, str | list):
        return {}
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(value)}
    return {**getattr(value, "__dict__", {}), **(getattr(value, "__pydantic_extra__", None) or {})}


def is_model(value: Any) -> bool:
    return dataclasses.is_dataclass(value) or hasattr(value, "model_dump")


def items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else ()


def first(data: Fields, *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if (value := data.get(key)) is not None:
            return value
    return None


def word(data: Fields, *keys: str) -> str:
    """The first name or id under one of the keys, or the empty text."""
    for key in keys:
        value = data.get(key)
        if value and isinstance(value, str):
            return value
        if type(value) is int:
            return str(value)
    return ""


@lru_cache(maxsize=4096)
def bare(name: Any) -> str:
    """A key or a type without its case and punctuation, so that its spellings compare equal."""
    return re.sub(r"[\W_]", "", str(name)).lower()


def amount(value: Any) -> float | None:
    """A count or a duration, which exporters also write as text."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < 1e18 else None


def described(value: Any) -> str:
    """What was found, for an error message."""
    if isinstance(value, list | tuple):
        if not value:
            return "an empty list"
        start = "a list" if isinstance(value[0], list | tuple) else described(value[0])
        return f"a list of {counted(len(value), 'item')} that starts with {start}"
    if keys := [printable(clip(str(key), 40)) for key in fields(value)]:
        return f"an object with the keys {listed(keys, 10)}"
    if isinstance(value, str):
        return f"the text {clip(value, 80)!r}"
    return printable(clip(as_text(value), 80)) or "nothing"
