"""Reads stored traces as cases."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_agentgate.inputs.dataset import DatasetSpec, iter_cases, load_cases
from pytest_agentgate.inputs.files import Row, read_rows
from pytest_agentgate.inputs.sources import dataset_files, source_name
from pytest_agentgate.inputs.traces import is_spans
from pytest_agentgate.model.case import Case

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def files_of(spec: DatasetSpec, base: Path) -> list[Path]:
    """None for a dataset that is written out in the suite file."""
    is_inline = isinstance(spec.source, list) and not all(isinstance(s, str) for s in spec.source)
    return [] if is_inline else dataset_files(spec.source, base)


def stored_cases(spec: DatasetSpec, base: Path) -> Iterator[Case]:
    """A trace whose spans a rotation has spread over several files is still one case."""
    files = files_of(spec, base)
    if len(files) < 2:
        yield from iter_cases(spec, base)
        return
    others: list[Path] = []

    def spans() -> Iterator[Row]:
        for path in files:
            is_json = path.suffix.lower() in JSON_SUFFIXES
            rows = read_rows(path, encoding=spec.encoding) if is_json else iter(())
            if (first := next(rows, None)) and is_spans(first.data):
                yield first._replace(file=source_name(spec.source))
                yield from rows
            else:
                others.append(path)

    yield from iter_cases(_reading(spec, spans()), base)
    if others:
        yield from iter_cases(_reading(spec, others), base)


def gathered(trials: Sequence[Case]) -> Case:
    """One case from the rows that share its id; a usage error unless they are its trials."""
    rows = [
        Row(about | {"trial": c.get("trial"), "output": place}, c.file, c.line)
        for place, c in enumerate(trials)
        for about in [{"id": c.id, "kind": c.kind, "tags": c.tags}]
    ]
    (case,) = load_cases(DatasetSpec(source=rows, recorded=True), Path())
    ordered = tuple(trials[int(trial["output"])] for trial in case.trials)
    return replace(ordered[0], trials=ordered, kind=case.kind, tags=case.tags)


def _reading(spec: DatasetSpec, source: Any) -> DatasetSpec:
    return spec.model_copy(update={"source": source})
