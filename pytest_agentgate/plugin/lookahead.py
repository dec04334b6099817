"""Starts the next items' work while pytest is still on this one."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pytest

from pytest_agentgate.agents.base import as_agent
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.engine.job import Job
from pytest_agentgate.engine.session import Session
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.plugin.collection import GATED, GatedCase
from pytest_agentgate.plugin.fixture_scopes import FixtureScopes
from pytest_agentgate.plugin.needs import holds_thread_bound_database
from pytest_agentgate.plugin.time_limits import TimeLimits
from pytest_agentgate.trial.own_thread import Place

# These markers hold for the whole process while their item runs, and for no longer.
_PROCESS_WIDE = ("filterwarnings", "timeout")


@dataclass(frozen=True, slots=True)
class Started:
    item: pytest.Function
    job: Job
    future: Future[list[Verdict]]


class LookAhead:
    """Each item waits only for its own result, so pytest's loop and protocol stay as they are.

    `on_ended` is called, on the test's thread, for each item that ends before its turn.
    """

    def __init__(
        self,
        config: pytest.Config,
        session: Session,
        window: int,
        on_ended: Callable[[Started], None],
    ) -> None:
        self.scopes = FixtureScopes(session.settings.inert_fixtures)
        self.time_limits = TimeLimits()
        # Set from another thread, to end the wait as Ctrl-C would.
        self.interrupted = False
        self._session, self._engine = session, session.engine
        self._window, self._on_ended = window, on_ended
        self._debugging = bool(
            config.getoption("usepdb", False) or config.getoption("trace", False)
        )
        self._queue: Sequence[pytest.Item] = ()
        self._places: dict[pytest.Item, int] = {}
        self._numbers: Mapping[pytest.Item, range] = {}
        # Every item before this place has been started or passed over.
        self._frontier = 0
        self._started: dict[pytest.Item, Started] = {}
        self._ended: deque[Started] = deque()
        # Where the work that is under way runs.
        self._place = Place()
        self._thread_bound: dict[str, bool] = {}

    def plan(self, queue: Sequence[pytest.Item], numbers: Mapping[pytest.Item, range]) -> None:
        """`queue` holds the items that this process is sure to run, in order.

        `numbers` are the trials of each, where they are not those that its suite asks for.
        """
        self._queue, self._numbers, self._frontier = queue, numbers, 0
        self._places = {item: place for place, item in enumerate(queue)}

    def why_serial(self, item: pytest.Function) -> str | None:
        """Why the item's cases run one at a time, on its own thread. Its fixtures are set up."""
        gated, needs = item.stash[GATED], self.scopes.needs(item)
        if self._debugging:
            return "a debugger is on"
        if "request" in needs.per_test:
            return "its body calls request.getfixturevalue(); take the fixture as an argument"
        for name in needs.per_test:
            return (
                f"its fixture `{name}` is function-scoped; widen the scope, give the agent fresh "
                "state with per_case(), or list a harmless fixture in `inert_fixtures`"
            )
        if not gated.suite.needs_agent:
            return None
        if gated.body.is_decorated:
            return "its decorator must cover the agent; patch in a module-scoped fixture instead"
        if self._has_one_agent_slot and not gated.suite.needs_judge:
            return "the agent's concurrency is 1"
        if gated.suite.name not in self._thread_bound:
            values = [gated.agent, *(self.scopes.value(item, name) for name in needs.shared)]
            self._thread_bound[gated.suite.name] = holds_thread_bound_database(values)
        if self._thread_bound[gated.suite.name]:
            return "its sqlite3 connection refuses other threads; open one in per_case()"
        return None

    def job(self, item: pytest.Function, fixture: Callable[[str], Any], *, serial: bool) -> Job:
        gated = item.stash[GATED]
        agent = as_agent(fixture(gated.agent)) if isinstance(gated.agent, str) else gated.agent
        judge = fixture("judge") if gated.suite.needs_judge else None
        job = self._session.job(gated.suite, gated.case, agent, judge)
        job.numbers, job.alone = self._numbers.get(item), serial
        if gated.suite.waits:
            own_thread = serial or self._has_one_agent_slot
            limit = None if serial else self.time_limits.seconds
            job.place = Place(own_thread, self.scopes.loop(item, gated.agent), limit)
            job.holds_logs = not serial
        return job

    def result(self, item: pytest.Function, fixture: Callable[[str], Any]) -> Started:
        """Wait until the item's trials have ended and it may go on. A rerun starts them anew."""
        if (own := self._started.get(item)) is None:
            own = self._start(item, self.job(item, fixture, serial=False))
        if not own.job.suite.waits:
            return own
        # pytest takes a marker's warning filters away between two items.
        has_filters = item.get_closest_marker("filterwarnings") is not None
        alone = has_filters or not item.stash[GATED].body.is_empty
        if not alone:
            self._started.pop(item, None)
        elif item not in self._started:
            # Its body may have to wait for slower cases, and it is stored meanwhile like theirs.
            self._started[item] = own
            own.future.add_done_callback(partial(self._note_ended, own))
        if own.job.place.loop or not self._engine.under_way - {own.future}:
            self._place = own.job.place
        try:
            # Each call has the item's time limit as its own deadline, so the two need not race.
            self._wait_untimed(partial(self._may_go_on, own, alone=alone))
        finally:
            self._started.pop(item, None)
            own.future.cancel()
        return own

    def wait_for_quiet(self) -> None:
        """Wait until no case is under way, so that a test's body may run."""

        def is_quiet() -> bool:
            self.hand_on_ended()
            return not self._engine.under_way

        self._wait_untimed(is_quiet)

    def wait(self, is_done: Callable[[], bool], place: Place | None = None) -> None:
        def ends() -> bool:
            if self.interrupted:
                raise KeyboardInterrupt("interrupted")
            return is_done()

        self._engine.own_thread.wait(ends, (place or self._place).loop)

    def hand_on_ended(self) -> None:
        while self._ended:
            ended = self._ended.popleft()
            is_waiting = self._started.get(ended.item) is ended
            if is_waiting and not ended.future.cancelled() and not ended.future.exception():
                self._on_ended(ended)

    def drain(self, patience: float) -> None:
        """Cancel what was started for items that will not run."""
        self.hand_on_ended()
        if self._started:
            self._started.clear()
            self._frontier = 0
            self._engine.drain(patience, self._place.loop)

    @property
    def _has_one_agent_slot(self) -> bool:
        settings = self._session.settings
        return (settings.agent_concurrency or settings.concurrency) == 1

    def _wait_untimed(self, is_done: Callable[[], bool]) -> None:
        if not is_done():
            with self.time_limits.paused():
                self.wait(is_done)

    def _may_go_on(self, own: Started, *, alone: bool) -> bool:
        """A body that does something runs `alone`, since it may patch what the agents use.

        So that this costs little, many cases are run in one go, and then all their bodies.
        """
        self.hand_on_ended()
        if alone and own.future.done() and not self._engine.under_way:
            return True
        self._advance(own.item, self._window if alone else self._window - 1)
        if not alone and own.future.done():
            return True
        # A window that was narrowed, for a run that may stop, is never widened.
        while self._window == self._engine.window and self._engine.has_idle_slots(
            len(self._started)
        ):
            ahead = len(self._started)
            self._advance(own.item, ahead + 1)
            if len(self._started) == ahead:
                break
        return False

    def _start(self, item: pytest.Function, job: Job) -> Started:
        if job.place.own_thread and job.place.loop is None:
            job.place = replace(job.place, loop=self._engine.workers.loop.lend())
        return Started(item, job, self._engine.start(job))

    def _advance(self, current: pytest.Function, ahead: int) -> None:
        """Stops at the first item that cannot start, since that one may change what agents see."""
        if (place := self._places.get(current)) is None:
            return
        self._frontier = max(self._frontier, place + 1)
        while self._frontier < len(self._queue) and len(self._started) < ahead:
            if not self._pass(current, self._queue[self._frontier]):
                return
            self._frontier += 1

    def _pass(self, current: pytest.Function, item: pytest.Item) -> bool:
        """Start `item` if it needs starting, and say whether to look beyond it."""
        gated, here = item.stash.get(GATED, None), current.stash[GATED]
        skipped = bool(gated.case.skip) if gated and gated.suite is here.suite else is_skipped(item)
        if skipped:
            return self.scopes.outlast(current, item)
        if skipped is None or gated is None or not isinstance(item, pytest.Function):
            return False
        if gated.suite.by_hand or not self.scopes.are_alive(current, item) or self.why_serial(item):
            return False
        if _process_wide_marks(item) != _process_wide_marks(current):
            return False
        if not self._needs_work(item, gated):
            return True
        try:
            job = self.job(item, partial(self.scopes.value, item), serial=False)
        except UsageError:
            # The item reports this itself when its turn comes.
            return False
        # The test's thread can run only one loop at a time.
        if job.place.loop is not None and job.place.loop is not self._place.loop:
            return False
        started = self._started[item] = self._start(item, job)
        started.future.add_done_callback(partial(self._note_ended, started))
        return True

    def _note_ended(self, started: Started, future: object) -> None:
        self._ended.append(started)
        self._engine.own_thread.wake()

    def _needs_work(self, item: pytest.Item, gated: GatedCase) -> bool:
        key = gated.key
        is_paid_for = key in self._session.kept or key in self._session.unfinished
        return gated.suite.waits and (item in self._numbers or not is_paid_for)


def _process_wide_marks(item: pytest.Item) -> list[pytest.Mark]:
    return [mark for mark in item.iter_markers() if mark.name in _PROCESS_WIDE]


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
