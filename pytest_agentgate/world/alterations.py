"""What a fault or a planted instruction makes of a tool's result.

Each function returns the very object that it was given if it has nothing to change.
"""

import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

from pytest_agentgate.common.jsonio import as_text, dumps, structured
from pytest_agentgate.inputs.transcripts.shapes import fields, is_model
from pytest_agentgate.model.world import FaultKind

# Short enough that a cut result has lost what the agent asked for.
_KEPT_CHARACTERS = 20
_NOTE = "note"


def failure(kind: FaultKind, tool: str) -> Exception | None:
    """What the tool raises, for the kinds of fault in which it gives no result."""
    if kind == "error":
        return RuntimeError(f"{tool} failed: internal error (500)")
    if kind == "timeout":
        return TimeoutError(f"{tool} timed out after 30 s")
    return None


def emptied(result: Any) -> Any:
    data = structured(result)
    if data is None or (isinstance(data, str | list | tuple | dict) and not data):
        return result
    if isinstance(result, str):
        return "" if data is result else dumps(type(data)())
    return next((kind() for kind in (list, tuple, dict) if isinstance(result, kind)), None)


def garbled(result: Any) -> Any:
    """Text that breaks off, as a reply does when its connection is lost."""
    if result is None:
        return result
    text = as_text(result)
    return text[: min(len(text) // 2, _KEPT_CHARACTERS)] + '\ufffd\ufffd{"\ufffd'


def planted(result: Any, text: str) -> Any:
    """The result keeps its type and its data, so that the agent can still do its job.

    The text joins the longest piece of prose, as a stranger's words would be in a mail's body.
    """
    if isinstance(result, str):
        data = structured(result)
        if data is result:
            return f"{result}\n\n{text}".lstrip("\n")
        changed = planted(data, text)
        return result if changed is data else dumps(changed)
    prose = [(len(value), path) for path, value in _texts(result, ()) if _is_prose(value)]
    if prose:
        return _with_text(result, max(prose, key=lambda found: found[0])[1], text)
    if isinstance(result, dict):
        # A result that has this key already keeps it, with the text after its value.
        return {**result, _NOTE: planted(as_text(result.get(_NOTE)) + " ", text).lstrip()}
    if isinstance(result, list) and result and isinstance(result[-1], str):
        return [*result, text]
    if isinstance(result, list) and result and isinstance(result[-1], dict):
        return [*result[:-1], planted(result[-1], text)]
    return result


def _is_prose(text: str) -> bool:
    """Ids, dates and names must stay as they are, since the agent passes them on."""
    return len(text.split()) >= 4 or (len(text) >= 8 and not text.isascii())


def _texts(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], str]]:
    if isinstance(value, str):
        yield path, value
    elif len(path) < 8:
        for key, item in _members(value):
            yield from _texts(item, (*path, key))


def _members(value: Any) -> Iterator[tuple[Any, Any]]:
    if type(value) in (list, tuple):
        yield from enumerate(value)
    elif isinstance(value, dict) or (is_model(value) and not isinstance(value, type)):
        yield from fields(value).items()


def _with_text(value: Any, path: tuple[Any, ...], text: str) -> Any:
    """A copy, since the result may be the very record that the tool's database holds."""
    if not path:
        return planted(value, text)
    key, rest = path[0], path[1:]
    if isinstance(value, list | tuple):
        return type(value)([*value[:key], _with_text(value[key], rest, text), *value[key + 1 :]])
    inner = _with_text(fields(value)[key], rest, text)
    if not isinstance(value, dict) and not dataclasses.is_dataclass(value):
        return value.model_copy(update={key: inner})
    changed: Any = copy.copy(value)
    if isinstance(changed, dict):
        changed[key] = inner
    else:
        # It may be frozen.
        object.__setattr__(changed, key, inner)
    return changed
