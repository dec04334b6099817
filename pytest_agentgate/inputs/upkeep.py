"""What a team's datasets cover, and which cases need attention."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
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
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.record import Leak
from pytest_agentgate.model.vocabulary import KINDS, SPLITS

_SAMPLED_ROWS = 1000
_SPREADSHEET_EPOCH = date(1899, 12, 30)
# A date that gives its year, month and day reads the same whatever fills in the gaps.
_READINGS = ((datetime(2000, 1, 1), False), (datetime(2004, 3, 3), True))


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
    text = unicodedata.normalize("NFKC", str(value)).strip()
    if len(found := _dates(re.sub("[年月]", "-", text).replace("日", " "))) == 1:
        return found.pop()
    problem = "can be read as more than one date" if found else "is not a date"
    raise UsageError(
        f"{Row(None, case.file, case.line).place}: the review_by of {case.id!r}, "
        f"{clip(text, 60)!r}, {problem}; write it as YYYY-MM-DD"
    )


def _dates(text: str) -> set[date]:
    from dateutil import parser

    year_first = re.match(r"[0-9]{4}", text)
    try:
        return {
            parser.parse(
                text, default=gaps, dayfirst=day_first and not year_first, ignoretz=True
            ).date()
            for gaps, day_first in _READINGS
        }
    except (ValueError, ArithmeticError):
        return set()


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
