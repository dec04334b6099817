"""JSON and JSON Lines, told apart by what the file holds: exporters name both `.json`."""

import json
import re
from codecs import BOM_UTF8
from collections import Counter, deque
from collections.abc import Iterator
from functools import partial
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import jiter

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.limits import MAX_DEPTH, MB, too_deep
from pytest_agentgate.inputs.text_files import (
    UTF8,
    lines_of,
    open_text,
    reading,
    refuse_merge_conflict,
)

# A larger array is read one item at a time.
STREAM_ABOVE = 4 * MB
_LIST_START = re.compile(r'\s*(?:\{\s*"(resourceSpans|resource_spans|batches)"\s*:\s*)?\[')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# A surrogate pair or an escaped backslash, which are kept, or else a lone surrogate.
_ESCAPE = re.compile(r"(?i)(\\ud[89ab]\w\w\\ud[c-f]\w\w|\\\\)|\\ud[89a-f][0-9a-f]{2}")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'duplicate key "{clip(key)}" in {clip(dumps(found), 80)}')
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def parse_json(text: str, path: Path, line: int | None = None) -> Any:
    """`text` is the whole file, or else its `line`."""
    # Logs that cut an emoji in half hold a lone surrogate, which no UTF-8 file or request can.
    if "\\" in text and _SURROGATE.search(text):
        text = _ESCAPE.sub(lambda match: match[1] or r"\ufffd", text)
    try:
        value = _DECODER.decode(text)
        if text.count("[") + text.count("{") > MAX_DEPTH and _depth(value) > MAX_DEPTH:
            raise RecursionError
    except json.JSONDecodeError as error:
        refuse_merge_conflict(text, path, line or 1)
        cause = f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at')}"
        raise UsageError(f"{path}:{line or error.lineno}: {cause}; correct it") from None
    except ValueError as error:
        raise UsageError(f"{path}{f':{line}' if line else ''}: {error}; correct it") from None
    except RecursionError:
        raise too_deep(f"{path}:{line}" if line else path) from None
    return value


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [each for each in level if type(each) in (dict, list)]:
        level = [v for each in level for v in (each.values() if type(each) is dict else each)]
        depth += 1
    return depth


def holds_lines(path: Path, encoding: str | None = None) -> bool:
    """Whether each line of the file is a value of its own."""
    with open_text(path, encoding) as file:
        filled = filter(str.strip, iter(partial(file.readline, STREAM_ABOVE), ""))
        first = next(filled, "").strip()
        if path.suffix.lower() != ".json" and first != "{" and not first.startswith("["):
            return True
        try:
            parse_json(first, path)
        except UsageError:
            return False
        return any(filled)


def json_lines(path: Path, encoding: str | None) -> Iterator[tuple[Any, int]]:
    with open_text(path, encoding) as file:
        for number, line in enumerate(lines_of(file, path), 1):
            # Files that were joined keep their byte-order marks.
            if text := line.lstrip("\ufeff").rstrip():
                try:
                    value = jiter.from_json(text.encode(), catch_duplicate_keys=True)
                except ValueError:
                    # jiter is twice as fast, and `parse_json` mends the line or says what is wrong.
                    value = parse_json(text, path, number)
                yield value, number


def item_lines(text: str, count: int) -> list[int]:
    """The line of each object in a file's first list, where each starts a line; else nothing."""
    first = re.search(r"\[[ \t]*(\n[ \t]*\{)", text)
    pieces = text[first.start() :].split(first[1]) if first else []
    if not first or len(pieces) != count + 1:
        return []
    start = text.count("\n", 0, first.start()) + 1
    return list(accumulate((piece.count("\n") + 1 for piece in pieces[:-1]), initial=start))[1:]


def streamed_items(path: Path, encoding: str | None) -> Iterator[Any] | None:
    """The items of a large array or OTLP document; None for a file that is to be read whole."""
    with open_text(path, encoding) as file:
        start = _LIST_START.match(file.read(4096))
        if start and file.encoding == UTF8 and path.stat().st_size > STREAM_ABOVE:
            return _stream(path, start[1])
    return None


def _stream(path: Path, wrapper: str | None) -> Iterator[Any]:
    import ijson

    done = 0
    with reading(path), path.open("rb") as file:
        if file.read(3) != BOM_UTF8:
            file.seek(0)
        # Without `use_float`, an integer of thousands of digits crashes ijson's C backend.
        events = ijson.basic_parse(file, use_float=True)
        try:
            for item in _items(islice(events, 3 if wrapper else 1, None), path):
                yield {wrapper: [item]} if wrapper else item
                done += 1
            # A second document, or anything else after the list, must not be dropped unseen.
            deque(events, maxlen=0)
        except (ijson.JSONError, ValueError) as error:
            cause = clip(str(error).partition("\n")[0])
            remedy = "quote the number, or use JSONL" if "overflow" in cause else "correct it"
            raise UsageError(f"{path}: row {done + 1}: not valid JSON: {cause}; {remedy}") from None


def _items(events: Iterator[tuple[str, Any]], path: Path) -> Iterator[Any]:
    """Build each item of an open array. `ijson.items` has no limit on depth or repeated keys."""
    parents: list[Any] = []
    parent: Any = None
    key = None
    for event, value in events:
        if event == "map_key":
            if value in parent:
                raise ValueError(f"duplicate key {value!r}")
            key = value
            continue
        if event in ("end_map", "end_array"):
            if parent is None:
                return
            ended, parent = parent, parents.pop()
            if parent is None:
                yield ended
            continue
        opens = event in ("start_map", "start_array")
        if opens:
            value = {} if event == "start_map" else []
        if type(parent) is dict:
            parent[key] = value
        elif parent is not None:
            parent.append(value)
        elif not opens:
            yield value
        if opens:
            parents.append(parent)
            parent = value
            if len(parents) > MAX_DEPTH:
                raise too_deep(path)
