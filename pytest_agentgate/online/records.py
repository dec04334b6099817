"""The line of `cases.jsonl` for a graded trace."""

from collections.abc import Iterable, Iterator
from typing import Any

from pytest_agentgate.agents.calls import Raised
from pytest_agentgate.common.errors import StopRun
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.engine.engine import Engine, Job
from pytest_agentgate.inputs.fields import COLUMNS
from pytest_agentgate.inputs.table_layout import name_key
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.verdict import Verdict

# The key under which a line keeps the row's own fields.
FIELDS = "fields"
_KEPT = (None, "timestamp", "turns", "user")


def graded(engine: Engine, jobs: Iterable[Job]) -> Iterator[tuple[Job, list[Verdict]]]:
    try:
        yield from engine.stream(jobs)
    except Raised as raised:
        if isinstance(raised.original, KeyboardInterrupt):
            raise raised.original from None
        raise StopRun(f"a rule or the agent raised {raised.message}, which needs pytest") from None


def case_line(record: CaseRecord, case: Case) -> str:
    """A case that may be promoted keeps its row's own fields, which its rules may read."""
    line = safe_json(record)
    if record.final_score == 1 or not (own := _own_fields(case)):
        return line
    return f'{line[:-1]},"{FIELDS}":{safe_json(own)}}}'


def _own_fields(case: Case) -> dict[str, Any]:
    """Without the stored answer, under whatever name the data has it."""
    row = case.row
    answers = [id(row.get(name)) for name in ("output", "trajectory", "tool_calls")]
    return {
        key: value
        for key, value in row.items()
        if COLUMNS.get(name_key(str(key))) in _KEPT and id(value) not in answers
    }
