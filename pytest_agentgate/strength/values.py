"""Finds and replaces single values inside an answer or a call's arguments."""

import copy
import dataclasses
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel

from pytest_agentgate.common.jsonio import dumps, structured

Path = tuple[Any, ...]
# A number that is no part of a name such as A101, and does not number the items of a list.
NUMBER = re.compile(r"(?<![A-Za-z_\d])(?<!\d[.,])(?!^\d+[.)]\s)\d+(?:[.,]\d+)*", re.MULTILINE)


def leaves(value: Any, path: Path = (), within: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """Each value that holds no others, with the way to it. JSON text counts as what it spells."""
    children = _children(structured(value))
    if children is None:
        yield path, value
    # An object may hold itself.
    elif id(value) not in within:
        for key, child in children:
            yield from leaves(child, (*path, key), (*within, id(value)))


def with_leaf(value: Any, path: Path, leaf: Any) -> Any:
    """A copy of `value`, of the same type, with `leaf` at `path`."""
    if not path:
        return leaf
    if isinstance(value, str):
        return dumps(with_leaf(structured(value), path, leaf))
    key = path[0]
    child = with_leaf(dict(_children(value) or ())[key], path[1:], leaf)
    if isinstance(value, Mapping):
        return {**value, key: child}
    if isinstance(value, list | tuple):
        items = [*value[:key], child, *value[key + 1 :]]
        return items if isinstance(value, list) else getattr(value, "_make", tuple)(items)
    if isinstance(value, BaseModel):
        return value.model_copy(update={key: child})
    changed = copy.copy(value)
    # The dataclass may be frozen.
    object.__setattr__(changed, key, child)
    return changed


def _children(value: Any) -> list[tuple[Any, Any]] | None:
    if isinstance(value, str | int | float):
        return None
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(enumerate(value))
    if isinstance(value, BaseModel):
        return list(value)
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    return None


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def is_number(value: Any) -> bool:
    if not isinstance(value, int | float | Decimal) or isinstance(value, bool | Enum):
        return False
    return Decimal(value).is_finite()


def is_text(value: Any) -> bool:
    """Text that spells JSON is data."""
    return isinstance(value, str) and not isinstance(value, Enum) and structured(value) is value


def other_digits(text: str) -> str:
    """With its leading digit moved far, so that no rounding explains the difference."""
    digit = re.search(r"[1-9]", text) or re.search(r"\d(?!.*\d)", text)
    assert digit
    return f"{text[: digit.start()]}{(int(digit[0]) + 3) % 9 + 1}{text[digit.end() :]}"


def other_number(number: int | float | Decimal) -> int | float | Decimal:
    kind = next(kind for kind in (int, float, Decimal) if isinstance(number, kind))
    changed: int | float | Decimal = kind(other_digits(str(number)))
    return changed
