"""A `run` or a `verdict` whose trial takes place when a test's body first reads it."""

from collections.abc import Callable
from typing import Any

from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Verdict


class DeferredRun(Run):
    def __init__(self, run: Callable[[], Run]) -> None:
        self._run = run

    # No field is ever set, so reading any of them comes here.
    def __getattr__(self, name: str) -> Any:
        return getattr(self._run(), name)


class DeferredVerdict(Verdict):
    def __init__(self, verdict: Callable[[], Verdict]) -> None:
        self._verdict = verdict

    def __getattr__(self, name: str) -> Any:
        return getattr(self._verdict(), name)
