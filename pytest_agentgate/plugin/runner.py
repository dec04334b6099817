"""Runs gated items, in the one process or in an xdist worker."""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import pytest

from pytest_agentgate.common.errors import BudgetSpent
from pytest_agentgate.common.text import clip
from pytest_agentgate.decision import early_stop
from pytest_agentgate.engine.messages import CaseResult, FreshTrials, Stage
from pytest_agentgate.engine.session import Session
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.model.record import CaseRecord, RunEvents
from pytest_agentgate.plugin import compat, side_texts
from pytest_agentgate.plugin.attempt import PER_TRIAL, Attempt
from pytest_agentgate.plugin.collected import Collected
from pytest_agentgate.plugin.collection import GATED, Collection
from pytest_agentgate.plugin.logs import OwnLogs
from pytest_agentgate.plugin.lookahead import LookAhead, Started
from pytest_agentgate.plugin.presenting import make_safe, present, properties
from pytest_agentgate.report.failure import explain
from pytest_agentgate.trial.raised import Raised

STOPPED = "agentgate stopped the run"
# Seconds that calls under way get to end before their fixtures are torn down.
_PATIENCE = 5
# The record of an attempt that `--reruns` is about to repeat.
_EARLIER = pytest.StashKey[CaseRecord]()
# The record that was handed on when the item's trials ended, before its turn.
_HANDED_ON = pytest.StashKey[CaseRecord]()


class Runner:
    def __init__(self, config: pytest.Config, session: Session, collection: Collection) -> None:
        self.session = session
        # Takes each result to the process that decides.
        self.deliver: Callable[[CaseResult], None] = lambda result: None
        self.lookahead = LookAhead(config, session, _window(config, session), self._store_early)
        # What went wrong outside any item.
        self.events = RunEvents()
        self._collection = collection
        self._debugging = bool(config.getoption("usepdb", False))
        self._junit = bool(config.getoption("xmlpath", None))
        self._logs = OwnLogs(config)
        config.add_cleanup(self._logs.close)
        config.pluginmanager.register(self.lookahead.scopes, "agentgate-scopes")
        config.pluginmanager.register(self.lookahead.time_limits, "agentgate-time-limits")
        config.pluginmanager.register(side_texts, "agentgate-side-texts")
        self._items: dict[tuple[str, str], pytest.Item] = {}
        # The trials of the items that are being run again, after all have had their turn.
        self._fresh: dict[pytest.Item, range] = {}
        # Of the item that is running.
        self.attempt: Attempt | None = None
        self._record: CaseRecord | None = None
        # What ended one of its earlier trials' set-up, call or tear-down, and in which of them.
        self._aborted: tuple[str, BaseException] | None = None
        # While its body runs: what its subtests have raised. pytest lets the body go on.
        self._subtest_errors: list[BaseException] | None = None

    def plan(self, items: list[pytest.Item]) -> Collected:
        assignment = self.session.assignment
        self._logs.install()
        lane = items[assignment.lane :: assignment.lanes]
        self.lookahead.plan(lane if assignment.fixed_lane else [], {})
        gated = [(item, item.stash[GATED]) for item in items if GATED in item.stash]
        self._items = {own.key: item for item, own in gated}
        return Collected(
            [suite.plan for suite in self._collection.suites.values()],
            [(item.nodeid, *own.key) for item, own in gated if not own.case.skip],
        )

    @contextmanager
    def able_to_ask_again(self, session: pytest.Session) -> Iterator[None]:
        """Keeps the session's fixtures for `run_again`, so that none is set up twice."""
        if not self.session.assignment.confirms:
            yield
            return
        has_ended = False
        try:
            with compat.session_fixtures_kept(session):
                yield
                has_ended = True
        except (Exception, pytest.fail.Exception) as error:
            if not has_ended:
                raise
            reason = f"a session's fixture failed in its tear-down: {clip(Raised(error).message)}"
            self.events.findings.append(Finding("other_test", "block", reason))

    def run_again(self, requests: Sequence[FreshTrials]) -> None:
        """Give these cases fresh trials, with their fixtures and bodies and no test result."""
        asked = {(r.suite, r.case): range(r.first, r.first + r.count) for r in requests}
        self._fresh = {item: asked[key] for key, item in self._items.items() if key in asked}
        items = list(self._fresh)
        self.lookahead.plan(items, self._fresh)
        for item, following in zip(items, [*items[1:], None], strict=False):
            if not item.session.shouldfail:
                compat.run_unreported(item, keep=following)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        if GATED not in item.stash or not isinstance(item, pytest.Function):
            self.attempt = None
            return (yield)
        if not (self.attempt and self.attempt.item is item):
            self._begin(item)
        # Filled in for each trial. Having a value spares pytest from setting the fixture up.
        compat.supply_arguments(item, **dict.fromkeys(PER_TRIAL))
        return (yield)

    def _begin(self, item: pytest.Function) -> None:
        attempt = self.attempt = Attempt(item, self.session, self.lookahead, self._fresh.get(item))
        self._record = self._aborted = None
        compat.replace_runtest(item, partial(self._run, attempt))
        if self._kept(attempt):
            attempt.batches = deque([range(0)])
        elif _EARLIER not in item.stash and (paid := self._unfinished(attempt)):
            attempt.resume(paid.trials)
        # Each trial gets function-scoped fixtures of its own. Only the last is reported.
        while len(attempt.batches) > 1:
            if not (self._aborted or attempt.stop):
                compat.run_unreported(item, keep=item.parent)
            attempt.batches.popleft()

    def _kept(self, attempt: Attempt) -> CaseRecord | None:
        return None if self._fresh else self.session.kept.get(attempt.gated.key)

    def _unfinished(self, attempt: Attempt) -> CaseRecord | None:
        return None if self._fresh else self.session.unfinished.get(attempt.gated.key)

    def _run(self, attempt: Attempt) -> None:
        item = attempt.item
        if self._aborted:
            raise self._aborted[1]
        if not (record := self._kept(attempt)):
            try:
                attempt.run(partial(self._call_body, item))
            finally:
                self._logs.replay(attempt.job)
            if len(attempt.batches) > 1:
                return
            record = item.stash.get(_HANDED_ON, None) or self._conclude(attempt)
        self._record = record
        if record.decision == "pass" or self._fresh:
            return
        error = attempt.body_error
        if error is None and self._debugging:
            error = next((trial.raised for trial in attempt.job.trials if trial.raised), None)
        if error:
            item.add_report_section("call", "agentgate", explain(record))
            raise error
        pytest.fail(explain(record), pytrace=False)

    def _call_body(self, item: pytest.Function) -> None:
        """A subtest that fails is a failure of the body, whatever the body does after it."""
        errors = self._subtest_errors = []
        try:
            type(item).runtest(item)
        except (Exception, pytest.skip.Exception, pytest.xfail.Exception) as error:
            if not errors or isinstance(error, pytest.exit.Exception):
                raise
            errors.append(error)
        finally:
            self._subtest_errors = None
        if errors:
            raise next((error for error in errors if Raised(error).is_failure), errors[0])

    def _conclude(self, attempt: Attempt) -> CaseRecord:
        earlier = None if self._fresh else attempt.item.stash.get(_EARLIER, None)
        attempts = [*earlier.attempts, earlier.trials] if earlier else None
        record = self.session.conclude(attempt.job, attempt.trials, attempts)
        record.nodeid = attempt.item.nodeid
        if paid := earlier or self._unfinished(attempt):
            record.usage.add(paid.usage)
            record.judge = record.judge or paid.judge
        if attempt.stop:
            record.excuse = None
        return record

    def _store_early(self, ended: Started) -> None:
        """A kill must not lose what is paid for, so nothing waits for its turn to be stored."""
        if self._fresh:
            return
        item = ended.item
        record = self.session.conclude(ended.job, ended.future.result())
        record.nodeid = item.nodeid
        # A body or a marker may still change it, and the sequential test needs the items' order.
        is_final = item.stash[GATED].body.is_empty and not (
            item.get_closest_marker("xfail") or self.session.settings.early_stop
        )
        if is_final:
            item.stash[_HANDED_ON] = record
        self.deliver(
            self.session.result(ended.job, record, stage="final" if is_final else "unfinished")
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        if nextitem is None:
            self.lookahead.drain(_PATIENCE)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        raised_in_phase = call.excinfo
        report = yield
        if (attempt := self.attempt) is None or attempt.item is not item:
            return report
        if self._subtest_errors is not None:
            if call.excinfo and not Raised(call.excinfo.value).is_signal:
                self._subtest_errors.append(call.excinfo.value)
                so_far = self._conclude(attempt) if attempt.trials else None
                make_safe(report, so_far, own_words=False)
            return report
        added = (
            call.excinfo if call.when == "call" and call.excinfo is not raised_in_phase else None
        )
        if added and self._blame_body(attempt, added.value) and len(attempt.batches) > 1:
            return report
        if len(attempt.batches) > 1:
            if call.excinfo and not self._aborted:
                self._aborted = call.when, call.excinfo.value
            return report
        if call.excinfo and (self._record is None or call.when == "teardown"):
            when = self._aborted[0] if self._aborted else call.when
            self._account_for(attempt, when, call.excinfo.value)
        if report.sections or report.failed:
            own_words = call.when == "call" and not attempt.body_error
            make_safe(report, self._record, own_words=own_words)
        if self._record and (call.excinfo or (call.when == "call" and attempt.gated.case.xfail)):
            present(report, self._record, attempt.gated)
        if call.when == "teardown":
            self._hand_over(attempt, report)
        return report

    def _blame_body(self, attempt: Attempt, error: BaseException) -> bool:
        """For a failure that a plugin such as pytest-check adds once the body has ended."""
        graded = [trial for trial in attempt.trials if trial.decision != "error"]
        if not (graded and Raised(error).is_failure):
            return False
        attempt.blame_body(graded[-1], error)
        if self._record:
            self._record = self._conclude(attempt)
        return True

    def _account_for(self, attempt: Attempt, when: str, error: BaseException) -> None:
        """An exception that did not come from a verdict: a fixture's, a timeout, or a skip."""
        raised = Raised(error)
        if not raised.is_signal:
            # The `verdict` fixture fails its set-up for a trial that is an error already.
            if when != "setup" or all(trial.decision != "error" for trial in attempt.trials):
                attempt.fault("test" if when == "call" else "fixture", clip(_message(raised), 500))
        elif when == "teardown":
            return
        elif when == "setup" and all(trial.passed for trial in attempt.trials):
            attempt.trials = []
        if attempt.trials:
            self._record = self._conclude(attempt)

    def _hand_over(self, attempt: Attempt, report: pytest.TestReport) -> None:
        item, record = attempt.item, self._record
        self.attempt = self._record = None
        compat.replace_runtest(item, None)
        if record and self._junit:
            report.user_properties += properties(record)
        if attempt.stop:
            item.session.shouldfail = STOPPED
        if record and record.decision != "pass" and not record.excuse and not self._fresh:
            item.stash[_EARLIER] = record
        stored = item.stash.get(_HANDED_ON, None) or self._kept(attempt)
        if _HANDED_ON in item.stash:
            del item.stash[_HANDED_ON]
        if attempt.gated.case.skip or (stored and (record is None or record is stored)):
            return
        stop = str(attempt.stop) if attempt.stop else None
        if isinstance(attempt.stop, BudgetSpent):
            stop = f"{stop}; raise it and continue with --gate-resume"
        stage: Stage = "fresh" if self._fresh else "final"
        self.deliver(self.session.result(attempt.job, record, stop, stage))


RUNNER = pytest.StashKey[Runner]()


def _window(config: pytest.Config, session: Session) -> int:
    """How many cases to start ahead. All that is in flight when a run stops is paid for in vain."""
    engine = session.engine
    if session.settings.early_stop:
        return max(1, min(engine.concurrency, early_stop.WINDOW // session.assignment.lanes))
    return engine.concurrency if config.getoption("maxfail") else engine.window


def _message(raised: Raised) -> str:
    error = raised.original
    if isinstance(error, pytest.FixtureLookupError):
        return f"there is no fixture named {error.argname!r}; define it in conftest.py"
    return str(error) if isinstance(error, pytest.fail.Exception) else raised.message
