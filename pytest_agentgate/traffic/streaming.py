"""Grading outside pytest."""

from collections.abc import Iterable, Iterator

from pytest_agentgate.agents.calls import Raised
from pytest_agentgate.common.errors import StopRun
from pytest_agentgate.engine.engine import Engine, Job
from pytest_agentgate.model.verdict import Verdict


def graded(engine: Engine, jobs: Iterable[Job]) -> Iterator[tuple[Job, list[Verdict]]]:
    try:
        yield from engine.stream(jobs)
    except Raised as raised:
        if isinstance(raised.original, KeyboardInterrupt):
            raise raised.original from None
        raise StopRun(f"a rule or the agent raised {raised.message}, which needs pytest") from None
