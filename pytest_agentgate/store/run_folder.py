"""The files of a stored run."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.storage import load, read_versioned
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.model.plan import RunPlan
from pytest_agentgate.model.record import FORMAT, CaseRecord, RunRecord
from pytest_agentgate.model.run_files import (
    CASES,
    PLAN,
    RUN,
)
from pytest_agentgate.results.outcome import SuiteResults
from pytest_agentgate.store.baseline import Baseline


def read_run(folder: Path) -> RunRecord:
    if (folder / PLAN).exists() and not (folder / RUN).exists():
        raise UsageError(f"the run in {folder} did not finish; continue it with --gate-resume")
    return read_versioned(folder / RUN, RunRecord, "run record", FORMAT, _give_reasons_kinds)


def _give_reasons_kinds(record: dict[str, Any]) -> None:
    """Format 1 kept its reasons as sentences alone."""
    points = {
        f"{check['name']}: {check['message']}"
        for check in record.get("checks", ())
        if check["name"].startswith("release.")
    }
    record["findings"] = [
        Finding("release" if text in points else "unknown", record["decision"], text)
        for text in record.get("reasons", ())
    ]
    events = record.get("circumstances", {})
    events["findings"] = [Finding("unknown", *pair) for pair in events.get("findings", ())]


def read_plan(folder: Path) -> RunPlan:
    return read_versioned(folder / PLAN, RunPlan, "run plan", FORMAT)


def parse_case(line: str | bytes, where: str = "a case's record") -> CaseRecord:
    try:
        return load(CaseRecord, json.loads(line), where)
    except ValueError as error:
        raise UsageError(
            f"{where} is not valid JSON ({error}); restore or remake the run"
        ) from None


def read_cases(folder: Path) -> Iterator[CaseRecord]:
    """Streams the cases. A last line that a kill cut short is left out."""
    path = folder / CASES
    try:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.endswith(b"\n") and line.strip():
                    yield parse_case(line, f"{path}:{number}")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}; name a run's folder") from None


def read_results(folder: Path) -> list[SuiteResults]:
    """What the decision of a finished run rested on."""
    stored = read_run(folder).suites
    suites = {suite.name: SuiteResults(suite.plan) for suite in stored}
    for case in read_cases(folder):
        if case.suite in suites:
            suites[case.suite].add(case)
    for suite in stored:
        if len(suites[suite.name].outcomes) != sum(suite.kinds.values()):
            raise UsageError(f"{folder / CASES} does not hold the cases of {folder / RUN}")
    return list(suites.values())


def pooled_baseline(folders: Iterable[Path], *, only_whole: bool = False) -> Baseline:
    baseline = Baseline()
    for folder in folders:
        suites = [suite for suite in read_results(folder) if suite.whole or not only_whole]
        baseline.take(read_plan(folder), suites, pool=True)
    return baseline


def latest_run(runs_folder: Path) -> Path:
    plans = list(runs_folder.glob(f"*/{PLAN}"))
    if not plans:
        raise UsageError(f"there is no run in {runs_folder}; name a run's folder")
    return max(plans, key=lambda path: path.stat().st_mtime_ns).parent
