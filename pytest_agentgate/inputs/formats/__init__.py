"""Other tools' files, read in place. Their assertions become the row's own checks."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.formats import adk, deepeval, openai_evals, promptfoo
from pytest_agentgate.inputs.formats.source import Refusals, Source
from pytest_agentgate.inputs.mapping import FieldMap
from pytest_agentgate.inputs.row import Row

Translator = Callable[[Mapping[str, Any], Source], list[dict[str, Any]]]

_FORMATS = (promptfoo, adk, deepeval, openai_evals)
_MOST_SHAPES, _MOST_LISTED = 1000, 20


def translated(rows: Iterator[Row], fields: FieldMap, folder: Path) -> Iterator[Row]:
    """The rows of one file, those of another tool in the gate's notation.

    What has no equivalent is gathered over the whole file, so that one error lists it all.
    """
    by_keys: dict[tuple[Any, ...], Translator | None] = {}
    source, refusals = None, Refusals()
    for row in adk.with_old_test_file_joined(rows):
        keys = tuple(row.data) if isinstance(row.data, dict) else ()
        if keys in by_keys:
            translator = by_keys[keys]
        else:
            names = {key for key in keys if isinstance(key, str) and not fields.is_claimed(key)}
            translator = next(filter(None, (each.translator(names) for each in _FORMATS)), None)
            if len(by_keys) < _MOST_SHAPES:
                by_keys[keys] = translator
        if translator is None:
            yield row
            continue
        source = source or Source(folder, Path(row.file) if row.file else None, fields)
        made = []
        with refusals.at(row.place):
            made = translator(row.data, source)
        for data in made:
            yield row._replace(data=data)
    if problems := refusals.problems:
        more = [f"and {len(problems) - _MOST_LISTED} more"] if problems[_MOST_LISTED:] else []
        raise UsageError("\n".join(problems[:_MOST_LISTED] + more))
