"""Writes datasets, as YAML or JSONL by the file's suffix, and finds where more rows can go."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.storage import replacing

# Where in a file's text to insert, and what.
Insertion = tuple[int, str]
_BOM = "\ufeff"
_KEY = re.compile(r'\s*[{,]\s*("(?:[^"\\]|\\.)*")\s*:\s*')
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")


def write_rows(path: Path, rows: Iterable[Any]) -> None:
    spelt = _json_line if path.suffix.lower() == ".jsonl" else _yaml_item
    with replacing(path) as file:
        file.writelines(map(spelt, rows))


def append_rows(path: Path, rows: Sequence[Any]) -> None:
    """What is in the file stays as it is, comments included."""
    text = path.read_bytes().decode() if path.exists() else ""
    if path.suffix.lower() == ".jsonl":
        place, added = json_insertion(text, rows, as_lines=True)
    else:
        place, added = yaml_insertion(text, rows) if rows else (0, "")
    with replacing(path) as file:
        file.write(text[:place] + added + text[place:])


def csv_line(cells: Iterable[Any], separator: str = ",", *, quote_text: bool = False) -> str:
    """One row, without its line ending."""
    line = io.StringIO()
    quoting: Any = csv.QUOTE_NONNUMERIC if quote_text else csv.QUOTE_MINIMAL
    csv.writer(line, delimiter=separator, quoting=quoting).writerow(cells)
    return line.getvalue().removesuffix("\r\n")


def without_formula(text: str, prefix: str) -> str:
    """A cell that a spreadsheet would run as a formula gets `prefix`, which makes it text."""
    return prefix + text if _FORMULA.match(text) else text


def json_insertion(text: str, rows: Sequence[Any], *, as_lines: bool) -> Insertion:
    """`text` is valid: JSON lines, a list, or an object with `cases`."""
    if as_lines:
        return _at_end(text, "".join(map(_json_line, rows)))
    items = ["  " + safe_json(row, indent=2).replace("\n", "\n  ") for row in rows]
    if not text.lstrip(_BOM).strip():
        return len(text), "[\n" + ",\n".join(items) + "\n]\n"
    end, place = len(text), int(text.startswith(_BOM))
    while key := _KEY.match(text, place):
        _, place = json.JSONDecoder().raw_decode(text, key.end())
        if _is_cases(json.loads(key[1])):
            end = place
    inside = text[:end].rstrip()[:-1].rstrip()
    comma = "" if inside.endswith("[") else ","
    return len(inside), f"{comma}\n" + ",\n".join(items)


def yaml_insertion(text: str, rows: Sequence[Any]) -> Insertion:
    """`text` is valid, and its last document is a list, a mapping with `cases`, or one row."""
    skipped = len(_BOM) if text.startswith(_BOM) else 0
    block = "".join(map(_yaml_item, rows))
    events = _cases_events(text[skipped:])
    if not events:
        has_document = re.search(r"(?m)^\s*[^#\s]", text[skipped:])
        return _at_end(text, f"---\n{block}" if has_document else block)
    first, last = events[0], events[-1]
    if first is last:
        line_end = text.find("\n", first.end_mark.index + skipped)
        return (line_end + 1, block) if line_end >= 0 else _at_end(text, block)
    if first.flow_style:
        items = ",\n".join(f"  {_yaml(row, flow=True).strip()}" for row in rows)
        comma = "," if len(events) > 2 else ""
        return events[-2].end_mark.index + skipped, f"{comma}\n{items}"
    place = last.start_mark.index + skipped
    margin = re.search(r"(?m)^( *)-\s", text[skipped:][_line_start(first) :])
    block = re.sub(r"(?m)^(?=.)", margin[1] if margin else "", block)
    return _at_end(text, block) if place >= len(text) else (_line_start(last) + skipped, block)


def _cases_events(text: str) -> list[Any]:
    """The parser's events that open and close the last document's list, and end its items."""
    import yaml

    found: list[Any] = []
    depth = nodes = 0
    own_depth, is_next = None, False
    for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
        if isinstance(event, yaml.DocumentStartEvent):
            found, nodes = [], 0
        if isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if own_depth is not None:
            if depth <= own_depth + 1:
                found.append(event)
            own_depth = None if depth == own_depth else own_depth
        elif is_next or (depth == 0 and isinstance(event, yaml.SequenceStartEvent)):
            found, is_next = [event], False
            own_depth = depth if isinstance(event, yaml.CollectionStartEvent) else None
            nodes += 1
        elif depth == 1 and isinstance(event, yaml.NodeEvent):
            is_next = nodes % 2 == 0 and _is_cases(getattr(event, "value", ""))
            nodes += 1
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
    return found


def _line_start(event: Any) -> int:
    return int(event.start_mark.index - event.start_mark.column)


def _is_cases(key: str) -> bool:
    return key.strip().lower() == "cases"


def _at_end(text: str, added: str) -> Insertion:
    is_open = text.lstrip(_BOM) and not text.endswith("\n")
    return len(text), f"\n{added}" if is_open else added


def _json_line(row: Any) -> str:
    return f"{safe_json(row)}\n"


def _yaml_item(row: Any) -> str:
    return _yaml([row], flow=False)


def _yaml(value: Any, *, flow: bool) -> str:
    import yaml

    text = safe_json(value)
    return yaml.safe_dump(
        json.loads(text),
        # YAML reads these three as line breaks, unless they are escaped.
        allow_unicode=not re.search("[\x85\u2028\u2029]", text),
        sort_keys=False,
        default_flow_style=flow,
        width=1 << 20 if flow else 100,
    )
