"""Turns rows into cases."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.validation import Count, Spec
from pytest_agentgate.inputs.files import Row, read_rows
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.model.case import Case, lookup
from pytest_agentgate.model.vocabulary import Kind, Split

RowReader = Callable[[Path], Iterable[Any] | None]


class DatasetSpec(Spec):
    """The arguments of the `dataset` marker."""

    source: Any
    recorded: bool = False
    fields: dict[str, str] | None = Field(default=None)
    repeat: Count | None = None
    min_passes: Count | None = None
    kind: Kind | None = None
    split: Split | None = None


def load_cases(
    spec: DatasetSpec, base: Path, *, pairs: bool = False, reader: RowReader | None = None
) -> list[Case]:
    """All cases, with recorded trials gathered under their id."""
    by_id: dict[str, list[Case]] = {}
    for case in iter_cases(spec, base):
        by_id.setdefault(case.id, []).append(case)
    if not by_id:
        raise UsageError(f"the dataset {spec.source} has no cases")
    return [
        rows[0] if len(rows) == 1 else replace(rows[0], trials=tuple(rows))
        for rows in by_id.values()
    ]


def iter_cases(spec: DatasetSpec, base: Path) -> Iterator[Case]:
    """One case per row, streamed."""
    listed = isinstance(spec.source, list)
    for row in map(Row, spec.source) if listed else read_rows(base / spec.source):
        data = {**row.data, **{k: lookup(row.data, v) for k, v in (spec.fields or {}).items()}}
        content = digest(data.get("input"), data.get("expected"))
        run = to_run(data.get("trajectory") or data["output"]) if spec.recorded else None
        yield Case(
            id=str(data.get("id", content)),
            input=data.get("input", run.input if run else None),
            expected=data.get("expected"),
            tags=tuple(data.get("tags", ())),
            weight=data.get("weight", 1.0),
            kind=data.get("kind") or spec.kind or "regular",
            split=data.get("split") or spec.split,
            xfail=data.get("xfail"),
            skip=data.get("skip"),
            row=data,
            content=content,
            file=row.file,
            line=row.line,
            run=run,
        )
