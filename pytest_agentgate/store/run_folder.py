"""The files of a stored run."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.storage import adapter, load, read_versioned, unwritable
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.model.plan import RunPlan
from pytest_agentgate.model.record import FORMAT, CaseRecord, RunRecord
from pytest_agentgate.model.rollout import Breaker, CanaryResult
from pytest_agentgate.model.run_files import (
    ADMISSION,
    CANARY,
    CASES,
    FRESH,
    PLAN,
    REPORT_STARTS,
    RUN,
    RUN_FILES,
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


def stored_breaker(folder: Path) -> Breaker:
    """As the canary's last result in this folder left it."""
    if not (folder / CANARY).exists():
        return Breaker()
    return read_versioned(folder / CANARY, CanaryResult, "canary result").breaker


def parse_case(line: str | bytes, where: str = "a case's record") -> CaseRecord:
    # One pass is nearly twice as fast. It refuses very deep nesting, which two passes can read.
    with suppress(ValueError):
        case: CaseRecord = adapter(CaseRecord).validate_json(line)
        return case
    try:
        return load(CaseRecord, json.loads(line), where)
    except ValueError as error:
        raise UsageError(
            f"{where} is not valid JSON ({error}); restore or remake the run"
        ) from None


def read_fresh(folder: Path) -> Iterator[CaseRecord]:
    """Each holds the fresh trials that one case got in one round."""
    return read_cases(folder, FRESH) if (folder / FRESH).exists() else iter(())


def read_cases(folder: Path, name: str = CASES) -> Iterator[CaseRecord]:
    """Streams the cases. A last line that a kill cut short is left out."""
    path = folder / name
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
    for case in read_fresh(folder):
        if case.suite in suites and case.id in suites[case.suite].outcomes:
            suites[case.suite].add_fresh(case)
    return list(suites.values())


def pooled_baseline(folders: Iterable[Path]) -> Baseline:
    baseline = Baseline()
    for folder in folders:
        baseline.take(read_plan(folder), read_results(folder), pool=True)
    return baseline


def latest_run(runs_folder: Path) -> Path:
    plans = list(runs_folder.glob(f"*/{PLAN}"))
    if not plans:
        raise UsageError(f"there is no run in {runs_folder}; name a run's folder")
    return max(plans, key=lambda path: path.stat().st_mtime_ns).parent


def clear_folder(folder: Path) -> None:
    """Remove an earlier run's files. A user's own dataset may well be named cases.jsonl."""
    if any((folder / name).exists() for name in (CASES, FRESH, PLAN)):
        try:
            read_plan(folder)
        except UsageError:
            raise UsageError(
                f"{folder} has a {CASES}, {FRESH} or {PLAN} that no run wrote; "
                "choose another folder"
            ) from None
    try:
        clear_decision(folder)
        for name in RUN_FILES if (folder / PLAN).exists() else ():
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(folder, error) from None


def clear_decision(folder: Path) -> None:
    """Remove all that states a run's decision. A report goes only if the gate wrote it."""
    for name in (RUN, ADMISSION):
        (folder / name).unlink(missing_ok=True)
    for name, start in REPORT_STARTS.items():
        if (path := folder / name).is_file():
            with path.open("rb") as file:
                ours = file.read(len(start.encode())) == start.encode()
            if ours:
                path.unlink()
