"""A spreadsheet that someone fills in with labels, and reading it back."""

import base64
import json
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.row_files import csv_line, without_formula
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.storage import now, replacing
from pytest_agentgate.common.text import printable
from pytest_agentgate.inputs.files import read_rows
from pytest_agentgate.judge_quality.label_store import Key, StoredLabel, parse_label
from pytest_agentgate.judge_quality.labelling import (
    Blanks,
    can_be_sampled,
    doubtful_trial,
    lot,
    shown_swapped,
    trial_input,
)
from pytest_agentgate.judge_quality.labels import LABEL, PASS_OR_FAIL
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.store.run_folder import read_cases, read_run

# It holds the row's blank label, packed so that the judge's verdict can't be read from it.
_REFERENCE = "reference (do not edit)"
_NOTE = "note"
_BAND = "band: "
# Excel holds 32,767 UTF-16 units in a cell, and a character takes up to two.
_LONGEST_CELL = 16_000


class _Entry(NamedTuple):
    case: CaseRecord
    trial: Verdict
    blank: StoredLabel
    # The bands that each judged criterion has.
    bands: dict[str, list[int]]


class _FilledRow(NamedTuple):
    where: str
    # As its cell has it.
    id: str
    label: StoredLabel


def write_sheet(folder: Path, path: Path, held: dict[Key, StoredLabel], sample: int) -> int:
    """The next `sample` cases of the random sample, then the doubtful. Returns how many rows."""
    if path.suffix.lower() != ".csv":
        raise UsageError(
            f"cannot write a sheet as {path.name}; name a .csv file, which Excel opens and may "
            "save as .xlsx"
        )
    if path.exists():
        raise UsageError(f"{path} exists, and may hold someone's labels; name a new file")
    entries = _entries(folder, held, sample)
    if not entries:
        raise UsageError(f"nothing is left to label in {folder}")
    criteria = list(dict.fromkeys(name for entry in entries for name in entry.bands))
    rows = [_row(entry, criteria) for entry in entries]
    header = [name for name in rows[0] if name != "run B" or any(row[name] for row in rows)]
    with replacing(path) as file:
        # Without the byte-order mark, Excel reads the file in the system's code page.
        file.write("\ufeff")
        for cells in (header, *([row[name] for name in header] for row in rows)):
            file.write(csv_line(map(_cell, cells), quote_text=True) + "\r\n")
    return len(rows)


def _entries(folder: Path, held: dict[Key, StoredLabel], sample: int) -> list[_Entry]:
    record = read_run(folder)
    plans = {suite.name: suite.plan for suite in record.suites}
    makers = {s.name: Blanks(record.run_id, s.plan, s.judge) for s in record.suites}
    drawn: list[_Entry] = []
    doubtful: list[_Entry] = []

    def given(blank: StoredLabel) -> StoredLabel | None:
        label = held.get(blank.key)
        return label if label and (label.verdict or label.better) else None

    for case in read_cases(folder):
        plan, blanks = plans[case.suite], makers[case.suite].of(case)
        bands = {c.id: list(c.bands) for rubric in plan.rubrics for c in rubric.criteria}
        first = blanks[0] if can_be_sampled(case) else None
        if first and not ((label := given(first)) and label.sampled):
            drawn.append(_Entry(case, case.trials[0], first, bands))
        number = doubtful_trial(case, plan)
        if number is not None and (blank := blanks[number]) and not given(blank):
            doubtful.append(_Entry(case, case.trials[number], blank, bands))
    drawn = sorted(drawn, key=lambda entry: lot(entry.case.suite, entry.case.id))[:sample]
    for entry in drawn:
        entry.blank.sampled = True
    return drawn + [entry for entry in doubtful if not entry.blank.sampled]


def _row(entry: _Entry, criteria: list[str]) -> dict[str, str]:
    case, trial, blank, bands = entry
    runs = [trial.run, trial.pair.other if trial.pair else None]
    if trial.pair and shown_swapped(blank):
        runs.reverse()
    choices = ["A, B or neither" if trial.pair else "pass or fail"]
    choices += [f"{name}: {', '.join(map(str, known))}" for name, known in bands.items()]
    packed = zlib.compress(safe_json([blank.compact(), bands]).encode())
    return {
        "id": case.id,
        "why": "random sample" if blank.sampled else trial.summary,
        "input": as_text(trial_input(case, trial.run)),
        "expected": as_text(case.expected),
        "run": _transcript(runs[0]),
        "run B": _transcript(runs[1]),
        "choices": "\n".join(choices),
        LABEL: "",
        **{_BAND + name: "" for name in criteria},
        _NOTE: "",
        _REFERENCE: base64.urlsafe_b64encode(packed).decode(),
    }


def _transcript(run: Run | None) -> str:
    """Without the system prompt, which would fill the cell."""
    steps = [step for step in run.steps if step.kind != "system"] if run else []
    return "\n".join(f"{step.kind}: {step.shown}" for step in steps)


def _cell(text: str) -> str:
    if len(text) > _LONGEST_CELL:
        half = _LONGEST_CELL // 2
        text = f"{text[:half]}\n... (cut; `agentgate view` shows it whole) ...\n{text[-half:]}"
    return without_formula(printable(text), "'")


def labels_in(path: Path) -> list[StoredLabel]:
    """Of a filled sheet, or of the file that a report's page saved. Unfilled rows are left out."""
    saved, rows = [], []
    for row in read_rows(path):
        where = f"{path}:{row.line or row.number}"
        cells = row.data if isinstance(row.data, dict) else {}
        if "subject" in cells:
            saved.append(parse_label(cells, path, row.line))
        else:
            label = _filled(cells, path, where)
            rows.append(_FilledRow(where, as_text(_value(cells, "id")), label))
    _check_references(rows)
    filled = [row for row in rows if not row.label.is_blank]
    _check_copies(filled)
    return saved + [row.label for row in filled]


def _check_references(rows: list[_FilledRow]) -> None:
    """Sorting only some columns parts each answer from its run.

    An id that differs from its reference's proves nothing alone, since Excel turns 1.10 into 1.1.
    """
    shown, meant = {row.id for row in rows}, {row.label.case for row in rows}
    for where, case, label in rows:
        if case != label.case and case in meant and label.case in shown:
            raise UsageError(
                f"{where}: the row is about {case}, but its {_REFERENCE!r} is that of "
                f"{label.case}; undo the sort, or sort all columns together"
            )


def _check_copies(rows: list[_FilledRow]) -> None:
    firsts: dict[Key, _FilledRow] = {}
    for row in rows:
        first = firsts.setdefault(row.label.key, row)
        if replace(row.label, date=first.label.date) != first.label:
            raise UsageError(
                f"{row.where}: {row.label.case} has another answer at {first.where}; "
                "keep one of the two rows"
            )


def _value(cells: dict[Any, Any], heading: str) -> Any:
    """People restyle headings. The very spelling comes first: criteria may differ only in case."""
    alike = (cells[name] for name in cells if str(name).strip().casefold() == heading.casefold())
    return cells[heading] if heading in cells else next(alike, None)


def _filled(cells: dict[Any, Any], path: Path, where: str) -> StoredLabel:
    try:
        packed = base64.urlsafe_b64decode(_value(cells, _REFERENCE))
        blank, bands = json.loads(zlib.decompress(packed))
    except (TypeError, ValueError, zlib.error):
        raise UsageError(
            f"{where}: the column {_REFERENCE!r} is missing or was changed, so the row's run is "
            "not known; fill in a sheet that `agentgate labels sheet` wrote"
        ) from None
    label = parse_label(blank, path)
    where += f", case {label.case}"
    label.note, label.date = as_text(_value(cells, _NOTE)).strip(), now()
    word = as_text(_value(cells, LABEL)).strip().lower()
    if label.judged and label.judged.picks:
        own, other = "ba" if shown_swapped(label) else "ab"
        if word not in ("", own, other, "neither"):
            raise UsageError(f"{where}: `{LABEL}` is {word!r}; write A, B or neither")
        if word:
            label.better = "own" if word == own else "other" if word == other else "neither"
    elif word:
        if word not in PASS_OR_FAIL:
            raise UsageError(f"{where}: `{LABEL}` is {word!r}; write pass or fail")
        label.verdict = "pass" if PASS_OR_FAIL[word] else "fail"
    for name, known in bands.items():
        if band := as_text(_value(cells, _BAND + name)).strip().removesuffix(".0"):
            if band not in map(str, known):
                choices = ", ".join(map(str, known))
                raise UsageError(f"{where}: {name} has no band {band!r}; choose from {choices}")
            label.bands[name] = int(band)
    return label
