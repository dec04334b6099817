"""Keeps rollout results beside a test run's record, where the report finds them."""

from pathlib import Path

from pytest_agentgate.common.storage import write_json
from pytest_agentgate.extras.rollout.lift_check import lift_record
from pytest_agentgate.model.rollout import CanaryResult, ConvergeResult
from pytest_agentgate.model.run_files import CANARY, CONVERGE, RUN
from pytest_agentgate.store.run_folder import read_run


def store(folder: Path, result: CanaryResult | ConvergeResult) -> None:
    record = read_run(folder)
    if isinstance(result, ConvergeResult):
        write_json(folder / CONVERGE, result)
        return
    write_json(folder / CANARY, result)
    record.metrics.business_lift = lift_record(result)
    write_json(folder / RUN, record)
