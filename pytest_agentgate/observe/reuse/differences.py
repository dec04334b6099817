"""Says where a request first differs from the nearest stored one."""

import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from pytest_agentgate.common.text import printable
from pytest_agentgate.observe.reuse.matching import Canonical, as_json

_CONTEXT, _SHOWN = 40, 160
_ABSENT: Any = object()
# What changes from run to run by itself, the most specific first.
_USUALLY_VOLATILE = (
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*",
    r"\d{4}-\d\d-\d\d",
    r"\d{4}年\d\d?月\d\d?日",
    r"\d{1,4}/\d\d?/\d{1,4}",
    r"[A-Z][a-z]{2,8} \d\d?, \d{4}",
    r"\d\d:\d\d:\d\d",
    r"\b1\d{9}(?:\d{3}|\.\d+)?\b",
    r"[0-9a-f]{12,}",
)


class Difference(NamedTuple):
    text: str
    # A pattern that would make the two the same here, if they differ in a date or an id.
    pattern: str | None = None


def first_difference(request: Canonical, stored: Iterable[Canonical]) -> Difference | None:
    nearest = max(stored, key=lambda other: _nearness(request, other), default=None)
    if nearest is None:
        return None
    place, old, new = _first(_comparable(nearest), _comparable(request), "")
    if old == new:
        return Difference("only in being made once more")
    old, new = (_as_text(value) for value in (old, new))
    unlike = (place for place, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    start = next(unlike, min(len(old), len(new)))
    lines = [f"at {place}", f"- {_excerpt(old, start)}", f"+ {_excerpt(new, start)}"]
    return Difference("\n".join(lines), _volatile_at(old, new, start))


def _nearness(request: Canonical, other: Canonical) -> tuple[int, ...]:
    same = [a.form == b.form for a, b in zip(request.messages, other.messages, strict=False)]
    options = sum(
        name in other.options and other.options[name].form == piece.form
        for name, piece in request.options.items()
    )
    return sum(same), -abs(len(request.messages) - len(other.messages)), options


def _comparable(request: Canonical) -> dict[str, Any]:
    return {
        "the address": request.path,
        **{name: json.loads(piece.form) for name, piece in request.options.items()},
        "messages": [json.loads(piece.form) for piece in request.messages],
    }


def _first(old: Any, new: Any, place: str) -> tuple[str, Any, Any]:
    if isinstance(old, list) and isinstance(new, list):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**new, **old}:
            before, after = old.get(key, _ABSENT), new.get(key, _ABSENT)
            if before != after:
                step = f"[{key}]" if isinstance(key, int) else f".{key}"
                return _first(before, after, place + step)
    return printable(place.removeprefix(".")), old, new


def _as_text(value: Any) -> str:
    if value is _ABSENT:
        return "(nothing)"
    return value if isinstance(value, str) else as_json(value)


def _excerpt(text: str, start: int) -> str:
    begin = max(0, start - _CONTEXT)
    shown = printable(text[begin : begin + _SHOWN].replace("\n", "\\n"))
    return f"{'…' if begin else ''}{shown}{'…' if begin + _SHOWN < len(text) else ''}"


def _volatile_at(old: str, new: str, start: int) -> str | None:
    def covers(pattern: str, text: str) -> bool:
        return any(found.start() <= start < found.end() for found in re.finditer(pattern, text))

    return next((p for p in _USUALLY_VOLATILE if covers(p, old) and covers(p, new)), None)
