"""Keeps rollout results beside a test run's record, where the report finds them."""

from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.storage import read_versioned, write_json
from pytest_agentgate.extras.rollout.lift_check import lift_record
from pytest_agentgate.model.rollout import CanaryResult, ConvergeResult
from pytest_agentgate.model.run_files import (
    CANARY,
    CONVERGE,
    RUN,
)


def read_run(folder: Path) -> dict[str, Any]:
    """As plain data, so that writing it back loses nothing."""
    record = read_versioned(folder / RUN, dict[str, Any], "run record")
    if not isinstance(record.get("metrics"), dict):
        raise UsageError(f"{folder / RUN} has no metrics; give the folder of a test run")
    return record


def store(folder: Path, result: CanaryResult | ConvergeResult) -> None:
    record = read_run(folder)
    if isinstance(result, ConvergeResult):
        write_json(folder / CONVERGE, result)
        return
    write_json(folder / CANARY, result)
    record["metrics"]["business_lift"] = lift_record(result)
    write_json(folder / RUN, record)
