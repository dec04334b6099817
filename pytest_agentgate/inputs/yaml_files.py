"""Builds values from libyaml's events.

PyYAML's own loaders turn `no` into False and `007` into 7, keep the last of two equal keys,
recurse without a limit and forget lines.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.limits import MAX_ALIASED, MAX_DEPTH, VALUE_SIZE, too_deep, too_large
from pytest_agentgate.inputs.text_files import read_text, refuse_merge_conflict
from pytest_agentgate.inputs.values import scalar

_CORE = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", f"{_CORE}str", f"{_CORE}timestamp"}
_TAGS = {None, *_TEXT_TAGS, *(_CORE + n for n in ("int", "float", "bool", "null", "map", "seq"))}
_NO_KEY: Any = object()
_MERGE: Any = object()


class Document(NamedTuple):
    value: Any
    line: int
    # Where each item starts, for the document if it is a list, or else for its `cases`.
    item_lines: list[int]


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet."""

    value: Any
    line: int
    anchor: str | None
    size_before: int
    holds_rows: bool
    key: Any = _NO_KEY
    merged: tuple[Any, ...] = ()


def yaml_documents(path: Path, encoding: str | None = None) -> Iterator[Document]:
    """Each document of the file that holds something."""
    text = read_text(path, encoding)
    try:
        yield from _documents(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), path)
    except yaml.MarkedYAMLError as error:
        refuse_merge_conflict(text, path)
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        start = error.context_mark
        context = f" ({error.context} from line {start.line + 1})" if start else ""
        remedy = _remedy("\n".join(text.split("\n", line)[max(0, line - 2) : line]))
        raise UsageError(
            f"{path}:{line}: not valid YAML: {error.problem}{context}; {remedy}"
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise UsageError(
            f"{path}:{line}: YAML allows no control character; "
            'remove it, or escape it in double quotes, as in "\\x1b"'
        ) from None


def parse_yaml(text: str, where: str) -> Any:
    """The one document in a text, such as a table's cell."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        (document,) = _documents(yaml.parse(text, loader), Path(where))
    except (yaml.YAMLError, ValueError):
        raise UsageError(f"{where}: {clip(text, 80)!r} is not one valid YAML document") from None
    return document.value


def _remedy(lines: str) -> str:
    if re.search(r"(?m)^ *\t", lines):
        return "indent with spaces, not tabs"
    if re.search(r"(?m)(^ *-?|:)[\xa0\u3000]|^[ -]*\w+：", lines):
        return "retype the no-break space or full-width character there in ASCII"
    return "check the indentation, and quote text that holds ': ' or starts with a symbol"


def _documents(events: Iterator[Any], path: Path) -> Iterator[Document]:
    stack: list[_Open] = []
    anchors: dict[str, tuple[Any, int]] = {}
    item_lines: list[int] = []
    size = aliased = 0
    for event in events:
        kind, line = type(event), event.start_mark.line + 1
        if getattr(event, "tag", None) not in _TAGS:
            raise UsageError(
                f"{path}:{line}: the tag {event.tag} is not plain data; quote or remove it"
            )
        if kind is yaml.ScalarEvent:
            value = _scalar(event, bool(stack) and _wants_key(stack[-1]))
            size += len(event.value) + VALUE_SIZE
            if event.anchor and value is not _MERGE:
                anchors[event.anchor] = value, len(event.value) + VALUE_SIZE
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if len(stack) == MAX_DEPTH:
                raise too_deep(f"{path}:{line}")
            is_list = kind is yaml.SequenceStartEvent
            rows = is_list and (not stack or (len(stack) == 1 and stack[0].key == "cases"))
            stack.append(_Open([] if is_list else {}, line, event.anchor, size, rows))
            size += VALUE_SIZE
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            ended = stack.pop()
            value, line = ended.value, ended.line
            for defaults in ended.merged:
                value |= {key: item for key, item in defaults.items() if key not in value}
            if ended.anchor:
                anchors[ended.anchor] = value, size - ended.size_before
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise UsageError(
                    f"{path}:{line}: *{event.anchor} refers to no finished &{event.anchor}; "
                    "define it above, or quote the text"
                )
            value, added = anchors[event.anchor]
            size, aliased = size + added, aliased + added
            if aliased > MAX_ALIASED:
                raise too_large(
                    f"{path}:{line}", "what aliases expand to", MAX_ALIASED, "use fewer"
                )
        else:
            continue
        if stack:
            _add(stack[-1], value, path, line)
            if stack[-1].holds_rows:
                item_lines.append(line)
        elif value is not None:
            yield Document(_unshared(value, path) if aliased else value, line, item_lines)
            item_lines = []


def _wants_key(parent: _Open) -> bool:
    return parent.key is _NO_KEY and type(parent.value) is dict


def _scalar(event: yaml.ScalarEvent, is_key: bool) -> Any:
    if event.tag in _TEXT_TAGS or (event.style and event.tag is None):
        return event.value
    if is_key and event.value == "<<":
        return _MERGE
    return None if event.value in ("", "~") else scalar(event.value)


def _add(parent: _Open, value: Any, path: Path, line: int) -> None:
    if type(parent.value) is list:
        parent.value.append(value)
    elif parent.key is _NO_KEY:
        if isinstance(value, dict | list):
            raise UsageError(
                f"{path}:{line}: a key must be text; quote a value that starts with {{{{"
            )
        if value in parent.value:
            raise UsageError(
                f"{path}:{line}: the key {value!r} appears twice in the mapping from line "
                f"{parent.line}; remove one, or start a new item with '- '"
            )
        parent.key = value
    elif parent.key is _MERGE:
        parent.merged += tuple(value) if isinstance(value, list) else (value,)
        if not all(isinstance(item, dict) for item in parent.merged):
            raise UsageError(
                f"{path}:{line}: << takes a mapping or a list of them, as in <<: *name"
            )
        parent.key = _NO_KEY
    else:
        parent.value[parent.key], parent.key = value, _NO_KEY


def _unshared(value: Any, path: Path, depth: int = 0) -> Any:
    """A copy in which an agent that edits its input cannot edit another case's too."""
    if not isinstance(value, dict | list):
        return value
    if depth == MAX_DEPTH:
        raise too_deep(path)
    if isinstance(value, list):
        return [_unshared(item, path, depth + 1) for item in value]
    return {key: _unshared(item, path, depth + 1) for key, item in value.items()}
