"""Gives each case its own mocks, and the suite's."""

from collections.abc import Sequence
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.dataset import DatasetSpec
from pytest_agentgate.inputs.table_layout import name_key
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.world import Mock
from pytest_agentgate.world.mocks import overridden, read_mocks

# A row that nearly says `mocks` must not have its real tools run.
_NEAR_NAMES = ("mock", "toolmocks", "mocktools", "mockedtools")


def add_mocks(
    cases: Sequence[Case], dataset: DatasetSpec, shared: Sequence[Mock], *, strict: bool
) -> None:
    ignored = {name_key(name) for name, path in (dataset.fields or {}).items() if path is None}
    for case in cases:
        if case.skip:
            continue
        try:
            own = read_mocks(_stated(case, ignored))
        except UsageError as error:
            place = f"{case.file}:{case.line}: " if case.file and case.line else ""
            raise UsageError(f"{place}case {case.id!r}: {error}") from None
        case.mocks, case.strict_mocks = overridden(shared, own), strict


def _stated(case: Case, ignored: set[str]) -> Any:
    for key, value in case.row.items():
        name = name_key(str(key))
        if name in ignored:
            continue
        if name == "mocks":
            return value
        if name in _NEAR_NAMES and "mocks" not in case.row and isinstance(structured(value), dict):
            raise UsageError(
                f"the field {key!r} mocks nothing; rename it `mocks`, or if it is your own, "
                f"pass fields={{{key!r}: None}}"
            )
    return None
