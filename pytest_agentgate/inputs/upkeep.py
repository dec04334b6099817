"""What a team's datasets cover, and which cases need attention."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.dataset import DatasetSpec, dataset_version, load_cases
from pytest_agentgate.inputs.leaks import find_leaks
from pytest_agentgate.inputs.mapping import FieldMap
from pytest_agentgate.inputs.row import Row
from pytest_agentgate.inputs.sources import source_rows
from pytest_agentgate.inputs.values import clear_date
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.plan import Leak
from pytest_agentgate.model.vocabulary import KINDS, SPLITS

_SAMPLED_ROWS = 1000
_SPREADSHEET_EPOCH = date(1899, 12, 30)


@dataclass(slots=True)
class DatasetInfo:
    file: str
    version: str
    cases: int
    skipped: int
    xfail: int
    # The cases that have no review-by date.
    undated: int


@dataclass(slots=True)
class StaleCase:
    id: str
    file: str | None
    line: int | None
    review_by: date
    days_overdue: int


@dataclass(slots=True)
class Survey:
    """Coverage counts only the cases that run, so a skipped safety case covers nothing."""

    datasets: list[DatasetInfo]
    cases: int
    kinds: dict[str, int]
    splits: dict[str, int]
    tags: dict[str, int]
    stale: list[StaleCase]
    leaks: list[Leak]


def survey(
    files: Iterable[Path], fields: dict[str, str | None], examples: Mapping[str, Any], today: date
) -> Survey:
    loaded = {str(path): _load(path, fields) for path in files}
    datasets, stale = [], []
    for file, cases in loaded.items():
        dated = [(case, due) for case in cases if (due := review_date(case))]
        stale += [
            StaleCase(case.id, case.file, case.line, due, (today - due).days)
            for case, due in dated
            if due < today
        ]
        datasets.append(
            DatasetInfo(
                file,
                dataset_version(cases),
                len(cases),
                skipped=sum(bool(case.skip) for case in cases),
                xfail=sum(bool(case.xfail) for case in cases),
                undated=len(cases) - len(dated),
            )
        )
    # Ids are unique only within a file.
    everything = [
        replace(case, id=f"{file}::{case.id}") if len(loaded) > 1 else case
        for file, cases in loaded.items()
        for case in cases
    ]
    running = [case for case in everything if not case.skip]
    kinds = Counter(case.kind for case in running)
    splits = Counter(case.split for case in running)
    return Survey(
        datasets,
        len(running),
        kinds={kind: kinds[kind] for kind in KINDS},
        splits={split: splits[split] for split in SPLITS if splits[split]},
        tags=dict(Counter(tag for case in running for tag in case.tags).most_common()),
        stale=sorted(stale, key=lambda case: case.review_by),
        leaks=find_leaks(everything, examples),
    )


def review_date(case: Case) -> date | None:
    value = case.get("review_by")
    if value is None or value == "":
        return None
    if isinstance(value, int | float) and 20_000 < value < 80_000:
        return _SPREADSHEET_EPOCH + timedelta(days=value)
    if when := clear_date(str(value)):
        return when.date()
    raise UsageError(
        f"{Row(None, case.file, case.line).place}: the review_by of {case.id!r}, "
        f"{clip(str(value), 60)!r}, is not one clear date; write it as YYYY-MM-DD"
    )


def _load(path: Path, fields: dict[str, str | None]) -> list[Case]:
    """With no marker to say so, the rows tell whether a file holds pairs or recorded runs."""
    mapping = FieldMap(fields)
    held = [
        mapping.apply(row.data).values.keys() if isinstance(row.data, Mapping) else {"trajectory"}
        for row in islice(source_rows(path, Path(), mapping, None), _SAMPLED_ROWS)
    ]
    stored = [("output" in names or "trajectory" in names) for names in held if "skip" not in names]
    spec = DatasetSpec(source=path, fields=fields, recorded=any(stored) and all(stored))
    return load_cases(spec, Path(), pairs=any("chosen" in names for names in held))
