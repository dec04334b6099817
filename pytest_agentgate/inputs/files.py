"""Reads rows and documents from files."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.inputs import json_files
from pytest_agentgate.inputs.fields import COLUMNS
from pytest_agentgate.inputs.row import Row
from pytest_agentgate.inputs.table_layout import name_key
from pytest_agentgate.inputs.tables import Columns, csv_rows
from pytest_agentgate.inputs.text_files import read_text

__all__ = ["SUFFIXES", "Row", "parse_yaml_text", "read_document", "read_rows", "read_text"]

_JSON = (".json", ".jsonl", ".ndjson")
_YAML = (".yaml", ".yml")
_WORKBOOK = (".xlsx", ".xlsm")
SUFFIXES = (*_YAML, *_JSON, ".csv", ".tsv", *_WORKBOOK)
_DEFAULTS = ("kind", "split", "tags", "review_by")
_ABOUT = ("cases", "name", "description", "version", "format", "$schema")


def read_document(path: Path) -> Any:
    """A whole JSON or YAML file; None for a YAML file that holds nothing."""
    if path.suffix.lower() == ".json":
        return json_files.parse_json(read_text(path), path)
    from pytest_agentgate.inputs.yaml_files import yaml_documents

    documents = yaml_documents(path)
    first = next(documents, None)
    if second := next(documents, None):
        raise UsageError(f"{path}:{second.line}: a second document starts here; remove the ---")
    return first.value if first else None


def parse_yaml_text(text: str, where: str) -> Any:
    """The YAML library is loaded only for a run that needs it."""
    from pytest_agentgate.inputs.yaml_files import parse_yaml

    return parse_yaml(text, where)


def read_rows(path: Path, columns: Columns = COLUMNS, encoding: str | None = None) -> Iterator[Row]:
    """Each row with its place, streamed where the format allows. `columns` find a header."""
    suffix, file = path.suffix.lower(), str(path)
    if suffix in _JSON:
        yield from _json_rows(path, encoding)
    elif suffix in _YAML:
        from pytest_agentgate.inputs.yaml_files import yaml_documents

        for document in yaml_documents(path, encoding):
            yield from _document_rows(document.value, file, document.line, document.item_lines)
    elif suffix in _WORKBOOK:
        from pytest_agentgate.inputs.workbooks import workbook_rows

        yield from workbook_rows(path, columns)
    # Excel names its "Unicode text" export .txt.
    elif suffix in (".csv", ".tsv", ".txt"):
        yield from csv_rows(path, columns, encoding)
    else:
        raise UsageError(f"{path}: unknown type of file; save it as one of {', '.join(SUFFIXES)}")


def _json_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    file = str(path)
    if json_files.holds_lines(path, encoding):
        for value, line in json_files.json_lines(path, encoding):
            yield Row(value, file, line)
    elif items := json_files.streamed_items(path, encoding):
        for number, value in enumerate(items, 1):
            yield Row(value, file, number=number)
    elif (text := read_text(path, encoding)).strip():
        value = json_files.parse_json(text, path)
        rows = value.get("cases") if isinstance(value, dict) else value
        lines = json_files.item_lines(text, len(rows)) if isinstance(rows, list) else []
        yield from _document_rows(value, file, 1, lines)


def _document_rows(value: Any, file: str, line: int, lines: Sequence[int]) -> Iterator[Row]:
    defaults = None
    if isinstance(value, dict):
        key = next((key for key in value if name_key(str(key)) == "cases"), None)
        if key is not None:
            defaults, value = _defaults(value, file), value[key] or []
            if not isinstance(value, list):
                raise UsageError(f"{file}: `cases` must be a list; start each case with '- '")
    if not isinstance(value, list):
        yield Row(value, file, line)
        return
    for number, (data, at) in enumerate(zip_longest(value, lines), 1):
        if data is not None:
            yield Row(data, file, at, number, defaults=defaults)


def _defaults(document: dict[Any, Any], file: str) -> dict[str, Any]:
    defaults = {}
    for key, value in document.items():
        folded = name_key(str(key))
        if COLUMNS.get(folded) in _DEFAULTS:
            defaults[COLUMNS[folded]] = value
        elif folded not in _ABOUT and not str(key).startswith(("x-", "_")):
            raise UsageError(
                f"{file}: unknown key {key!r} beside `cases`; {suggestion(key, _DEFAULTS + _ABOUT)}"
                " (keys of your own start with x-)"
            )
    return defaults
