"""One row a case, for a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.row_files import csv_line, without_formula
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import printable
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.run_files import CSV_START
from pytest_agentgate.report.stored import StoredRun

_COLUMNS = (
    *("decision", "hard", "excuse", "change", "final_score", "raw_weighted_score", "trials"),
    *("passes", "weight", "kind", "split", "tags", "summary", "broken_rules", "input", "expected"),
    *("output", "latency", "tokens", "file", "line"),
)
# Excel holds 32,767 UTF-16 units in a cell, and a character takes up to two.
_LONGEST_CELL = 16_000


def csv_report(run: StoredRun) -> Iterator[str]:
    if (record := run.record) is None:
        raise UsageError(f"{run.folder} holds no test run, so no cases; choose html or markdown")
    criteria = list(dict.fromkeys(name for suite in record.suites for name in suite.criteria))
    yield CSV_START + _line([*_COLUMNS, *(f"score:{name}" for name in criteria)])
    for case in run.cases():
        values, scores = _values(case), _scores(case)
        values["change"] = run.changes.get((case.suite, case.id))
        cells = [values[name] if name in values else getattr(case, name) for name in _COLUMNS]
        yield _line([record.run_id, case.suite, case.id, *cells, *map(scores.get, criteria)])


def _values(case: CaseRecord) -> dict[str, Any]:
    """The output, latency and tokens are of a trial that came out as the case did."""
    run = next((t for t in case.trials if t.decision == case.decision), case.trials[0]).run
    broken = [rule.name for t in case.trials for rule in t.rules if rule.status != "pass"]
    return {
        "trials": len(case.trials),
        "passes": sum(trial.passed for trial in case.trials),
        "tags": ", ".join(case.tags),
        "broken_rules": ", ".join(dict.fromkeys(broken)),
        "output": run and run.output,
        "latency": run and run.latency,
        "tokens": run and run.tokens,
    }


def _scores(case: CaseRecord) -> dict[str, float]:
    scores = defaultdict(list)
    for trial in case.trials:
        for rubric in trial.rubrics:
            for criterion in rubric.criteria:
                scores[f"{rubric.name}.{criterion.id}"].append(criterion.score)
    return {name: fmean(values) for name, values in scores.items()}


def _line(values: Iterable[Any]) -> str:
    return csv_line(map(_cell, values), quote_text=True) + "\r\n"


def _cell(value: Any) -> str | float:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    text = printable(redact(as_text(value)))
    if len(text) > _LONGEST_CELL:
        text = f"{text[:_LONGEST_CELL]}... (cut; cases.jsonl has it whole)"
    return without_formula(text, "'")
