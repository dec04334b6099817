"""The outputs that `pairwise(against=...)` compares the agent with."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.dataset import DatasetSpec, load_cases
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run_files import CASES
from pytest_agentgate.store.run_folder import read_cases


def stored_outputs(against: Any, cases: Sequence[Case], base: Path, suite: str) -> dict[str, Any]:
    """What the candidate is compared with, by case id."""
    path = base / against if isinstance(against, str | PathLike) else None
    outputs: dict[str, Any]
    if path and (path.is_dir() or path.name == CASES):
        records = list(read_cases(path if path.is_dir() else path.parent))
        own = [record for record in records if record.suite == suite] or records
        outputs = {record.id: record.trials[0].run for record in own}
        if len(outputs) < len(own):
            raise UsageError(f"several suites in {against} share case ids; store one suite's run")
    elif path and not path.exists():
        outputs = {case.id: case.get(str(against)) for case in cases}
    else:
        stored = load_cases(DatasetSpec(source=against, recorded=True), base)
        outputs = {case.id: case.run for case in stored}
    for case in cases:
        if outputs.get(case.id) is None and not case.skip:
            raise UsageError(
                f"pairwise(against=...) has no output for case {case.id!r}; name a run folder, a "
                "dataset with the same ids, or a field that every row has"
            )
    return outputs
