"""Keeps rollout results beside a test run's record, where the report finds them."""

from pathlib import Path

from pytest_agentgate.common.storage import write_json
from pytest_agentgate.extras.rollout.lift_check import lift_record
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.model.rollout import CanaryResult, ConvergeResult
from pytest_agentgate.model.run_files import CANARY, CONVERGE, PLAN, RUN
from pytest_agentgate.store.run_folder import read_run


def run_in(folder: Path) -> RunRecord | None:
    """None for a folder that is to hold rollout results alone."""
    return read_run(folder) if (folder / PLAN).exists() or (folder / RUN).exists() else None


def store(folder: Path, result: CanaryResult | ConvergeResult) -> None:
    record = run_in(folder)
    if record is None:
        result.notes.append(f"{folder} holds no test run, so `admit` will not read this result")
    if isinstance(result, ConvergeResult):
        write_json(folder / CONVERGE, result)
        return
    write_json(folder / CANARY, result)
    if record:
        record.metrics.business_lift = lift_record(result)
        write_json(folder / RUN, record)
