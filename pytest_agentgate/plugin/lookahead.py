"""Starts the next items' work while pytest is still on this one."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import pytest

from pytest_agentgate.agents.base import as_agent
from pytest_agentgate.common.concurrency import result_of
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.engine.job import Job
from pytest_agentgate.engine.session import Session
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.plugin.collection import GATED, GatedCase
from pytest_agentgate.plugin.fixture_scopes import FixtureScopes
from pytest_agentgate.plugin.logs import OwnLogs


class LookAhead:
    """Each item waits only for its own result, so pytest's loop and protocol stay as they are."""

    def __init__(self, config: pytest.Config, session: Session, window: int) -> None:
        self.scopes = FixtureScopes()
        self._session, self._engine, self._window = session, session.engine, window
        self._debugging = bool(
            config.getoption("usepdb", False) or config.getoption("trace", False)
        )
        self._queue: Sequence[pytest.Item] = ()
        self._places: dict[pytest.Item, int] = {}
        # Every item before this place has been started or passed over.
        self._frontier = 0
        self._started: dict[pytest.Item, tuple[Job, Future[list[Verdict]]]] = {}
        self._logs = OwnLogs(config)
        config.add_cleanup(self._logs.close)

    def plan(self, queue: Sequence[pytest.Item]) -> None:
        """`queue` holds the items that this process is sure to run, in order."""
        self._logs.install()
        self._queue = queue
        self._places = {item: place for place, item in enumerate(queue)}

    def job(self, gated: GatedCase, fixture: Callable[[str], Any]) -> Job:
        agent = as_agent(fixture(gated.agent)) if isinstance(gated.agent, str) else gated.agent
        judge = fixture("judge") if gated.suite.needs_judge else None
        return self._session.job(gated.suite, gated.case, agent, judge)

    def begin(
        self, item: pytest.Function, fixture: Callable[[str], Any]
    ) -> tuple[Job, Callable[[], list[Verdict]]]:
        """The item's job, and a function that waits for its verdicts. A rerun starts anew."""
        gated = item.stash[GATED]
        if not gated.suite.waits:
            job = self.job(gated, fixture)
            return job, lambda: self._engine.evaluate(job)
        serial = "a debugger is on" if self._debugging else self.scopes.needs(item).serial
        if serial and gated.suite.plan.cases > 1:
            self._session.note(f"{gated.suite.name} ran one case at a time: {serial}")
        if item in self._started:
            job, future = self._started.pop(item)
        else:
            job, future = self._start(self.job(gated, fixture), serial)
        if not serial:
            self._advance(item, self._window - 1)

        def wait() -> list[Verdict]:
            try:
                # A window that was narrowed, for a run that may stop, is never widened.
                if not serial and self._window == self._engine.window:
                    self._keep_busy(item, future)
                return result_of(future)
            finally:
                future.cancel()
                self._logs.replay(job)

        return job, wait

    def drain(self, patience: float) -> None:
        """Cancel what was started for items that will not run."""
        if self._started:
            self._started.clear()
            self._frontier = 0
            self._engine.drain(patience)

    def _start(self, job: Job, serial: str | None = None) -> tuple[Job, Future[list[Verdict]]]:
        job.serial = serial is not None
        job.holds_logs = not serial
        return job, self._engine.start(job)

    def _keep_busy(self, current: pytest.Function, future: Future[list[Verdict]]) -> None:
        """One slow case must not hold up all those beyond the window."""
        while self._engine.idles_behind(future, ahead := len(self._started)):
            self._advance(current, ahead + 1)
            if len(self._started) == ahead:
                return

    def _advance(self, current: pytest.Function, ahead: int) -> None:
        """Stops at the first item that cannot start, since that one may change the world."""
        if (place := self._places.get(current)) is None:
            return
        self._frontier = max(self._frontier, place + 1)
        while self._frontier < len(self._queue) and len(self._started) < ahead:
            item = self._queue[self._frontier]
            if not self._pass(current, item):
                return
            self._frontier += 1

    def _pass(self, current: pytest.Function, item: pytest.Item) -> bool:
        """Start `item` if it needs starting, and say whether to look beyond it."""
        gated, here = item.stash.get(GATED, None), current.stash[GATED]
        skipped = bool(gated.case.skip) if gated and gated.suite is here.suite else is_skipped(item)
        if skipped:
            return self.scopes.outlasts(current, item)
        if skipped is None or gated is None or not isinstance(item, pytest.Function):
            return False
        if gated.suite.by_hand or not self.scopes.shares_world(current, item):
            return False
        if gated.suite.waits and (gated.suite.name, gated.case.id) not in self._session.kept:
            try:
                job = self.job(gated, lambda name: self.scopes.value(item, name))
            except UsageError:
                # The item reports this itself when its turn comes.
                return False
            self._started[item] = self._start(job)
        return True


def is_skipped(item: pytest.Item) -> bool | None:
    """None where that takes more than a look, as for a condition written as a string."""
    for mark in item.iter_markers():
        if mark.name == "skip":
            return True
        if mark.name == "skipif" or (mark.name == "xfail" and not mark.kwargs.get("run", True)):
            conditions = mark.args or [mark.kwargs.get("condition", True)]
            if any(isinstance(condition, str) for condition in conditions):
                return None
            if any(conditions):
                return True
    return False
