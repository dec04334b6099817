"""From a dataset's source to its rows: globs, lists, traces and lone transcripts."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.inputs.files import SUFFIXES, Row, read_rows
from pytest_agentgate.inputs.formats import translated
from pytest_agentgate.inputs.formats.adk import CONFIG_NAME
from pytest_agentgate.inputs.mapping import FieldMap
from pytest_agentgate.inputs.traces import is_spans, trace_rows
from pytest_agentgate.inputs.transcripts.messages import is_message

RowReader = Callable[[Path], Iterable[Any] | None]


def source_rows(
    source: Any, base: Path, fields: FieldMap, reader: RowReader | None, encoding: str | None = None
) -> Iterator[Row]:
    if not _is_paths(source):
        if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
            raise UsageError(
                f"a dataset is a path, a glob or a list of dicts, not {type(source).__name__}"
            )
        yield from _grouped(translated(_numbered(source, None), fields, base), fields)
        return
    for path in dataset_files(source, base):
        given = reader(path) if reader else None
        if given is None:
            rows = read_rows(path, fields.columns, encoding)
        else:
            rows = _numbered(given, str(path))
        yield from _grouped(translated(rows, fields, path.parent), fields)


def source_name(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return ", ".join(map(os.fspath, source)) if _is_paths(source) else "the dataset"


def dataset_files(source: Any, base: Path) -> list[Path]:
    """The files that a path, a glob, a folder or a list of them names, in a fixed order."""
    patterns = [source] if isinstance(source, str | os.PathLike) else source
    return list(dict.fromkeys(path for pattern in patterns for path in _matches(pattern, base)))


def _matches(pattern: Any, base: Path) -> list[Path]:
    path = base / pattern
    if os.path.isdir(path):
        found = [each for each in path.iterdir() if each.suffix.lower() in SUFFIXES]
    elif os.path.exists(path):
        return [path]
    else:
        found = [
            base / name for name in glob.glob(os.fspath(pattern), root_dir=base, recursive=True)
        ]
    # ADK keeps its criteria beside its eval sets.
    found = [each for each in found if each.name != CONFIG_NAME]
    # Excel and WPS keep a lock file beside an open workbook.
    if files := sorted(f for f in found if f.is_file() and not f.name.startswith(("~$", "."))):
        return files
    beside = [
        name for name in glob.glob("*", root_dir=path.parent) if name.lower().endswith(SUFFIXES)
    ]
    remedy = suggestion(path.name, beside[:200]) if beside else "correct the path"
    raise UsageError(f"no dataset file matches {path}; {remedy}")


def _is_paths(source: Any) -> bool:
    if isinstance(source, list | tuple) and source:
        return all(isinstance(item, str | os.PathLike) for item in source)
    return isinstance(source, str | os.PathLike)


def _numbered(values: Iterable[Any], file: str | None) -> Iterator[Row]:
    for number, value in enumerate(values, 1):
        yield value if isinstance(value, Row) else Row(value, file, number=number)


def _grouped(rows: Iterator[Row], fields: FieldMap) -> Iterator[Row]:
    """The rows as they are; but spans make one row for each trace, and messages one in all."""
    # A collector's file may start with empty batches, logs or metrics.
    first = next((row for row in rows if not _is_other_signal(row.data)), None)
    if first is None:
        return iter(())
    rows = chain([first], rows)
    is_row = isinstance(first.data, Mapping) and fields.is_row(first.data)
    # A row may hold the spans of its run; a span has a name, and may have an input too.
    if is_spans(first.data) and not (is_row and "name" not in first.data):
        return _traces(rows, first.file)
    if isinstance(first.data, dict) and not is_row and is_message(first.data):
        return iter([first._replace(data={"trajectory": [row.data for row in rows]})])
    return rows


def _is_other_signal(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() <= {"resourceLogs", "resourceMetrics"}


def _traces(rows: Iterator[Row], file: str | None) -> Iterator[Row]:
    try:
        for number, trace in enumerate(trace_rows(row.data for row in rows), 1):
            yield Row(trace, file, number=number)
    except UsageError as error:
        if not file or file in str(error):
            raise
        raise UsageError(f"{file}: {error}") from None
