"""Runs gated items, in the one process or in an xdist worker."""

from collections.abc import Generator
from functools import partial

import pytest

from pytest_agentgate.common.errors import BudgetSpent
from pytest_agentgate.common.secrets import protect_environment, redact
from pytest_agentgate.common.text import clip, printable
from pytest_agentgate.decision import early_stop
from pytest_agentgate.engine.session import Session
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.vocabulary import NEVER_TOLERATED
from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.attempt import PER_TRIAL, Attempt
from pytest_agentgate.plugin.collected import KEY, Collected
from pytest_agentgate.plugin.collection import GATED, Collection, GatedCase
from pytest_agentgate.plugin.lookahead import LookAhead
from pytest_agentgate.report.failure import explain, headline
from pytest_agentgate.trial.raised import Raised

STOPPED = "agentgate stopped the run"
# Set on the report of a tolerated case, to the account of its failure.
TOLERATED = "agentgate_tolerated"
# Seconds that calls under way get to end before their fixtures are torn down.
_PATIENCE = 5
_EARLIER = pytest.StashKey[CaseRecord]()


class Runner:
    def __init__(self, config: pytest.Config, session: Session, collection: Collection) -> None:
        self.session = session
        self._config, self._collection = config, collection
        self._debugging = bool(config.getoption("usepdb", False))
        self._junit = bool(config.getoption("xmlpath", None))
        self._lookahead = LookAhead(config, session, self._window())
        config.pluginmanager.register(self._lookahead.scopes, "agentgate-scopes")
        # Of the item that is running.
        self.attempt: Attempt | None = None
        self._record: CaseRecord | None = None

    def _window(self) -> int:
        """All that is in flight when a run stops is paid for in vain."""
        if self.session.settings.early_stop:
            return max(
                1,
                min(
                    self.session.engine.concurrency,
                    early_stop.WINDOW // self.session.assignment.lanes,
                ),
            )
        return (
            self.session.engine.concurrency
            if self._config.getoption("maxfail")
            else self.session.engine.window
        )

    def _is_kept(self, gated: GatedCase) -> bool:
        return (gated.suite.name, gated.case.id) in self.session.kept

    def plan(self, items: list[pytest.Item]) -> Collected:
        assignment = self.session.assignment
        # Test modules and conftest files may have loaded keys by now.
        protect_environment()
        self._lookahead.plan(
            items[assignment.lane :: assignment.lanes] if assignment.fixed_lane else []
        )
        by_item = ((item.nodeid, item.stash[GATED]) for item in items if GATED in item.stash)
        return Collected(
            [suite.plan for suite in self._collection.suites.values()],
            [(nodeid, s.suite.name, s.case.id) for nodeid, s in by_item if not s.case.skip],
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        self.attempt = self._record = None
        if GATED in item.stash and isinstance(item, pytest.Function):
            self.attempt = Attempt(item, self.session.engine, self._lookahead)
            # Filled in for each trial. Having a value spares pytest from setting the fixture up.
            compat.supply_arguments(item, **dict.fromkeys(PER_TRIAL))
            compat.replace_runtest(item, partial(self._run, self.attempt))
        return (yield)

    def _run(self, attempt: Attempt) -> None:
        item, gated = attempt.item, attempt.gated
        if not (record := self.session.kept.get((gated.suite.name, gated.case.id))):
            attempt.run(partial(type(item).runtest, item))
            record = self._conclude(attempt)
        self._record = record
        if record.decision == "pass":
            return
        error = attempt.body_error
        if error is None and self._debugging:
            error = next((trial.raised for trial in attempt.job.trials if trial.raised), None)
        if error:
            item.add_report_section("call", "agentgate", explain(record))
            raise error
        pytest.fail(explain(record), pytrace=False)

    def _conclude(self, attempt: Attempt) -> CaseRecord:
        item = attempt.item
        earlier = item.stash.get(_EARLIER, None)
        attempts = [*earlier.attempts, earlier.trials] if earlier else None
        record = self.session.conclude(attempt.job, attempt.trials, attempts)
        record.nodeid = item.nodeid
        if attempt.stop:
            record.excuse = None
        return record

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        if nextitem is None:
            self._lookahead.drain(_PATIENCE)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (attempt := self.attempt) is None or attempt.item is not item:
            return report
        if call.excinfo and (self._record is None or call.when == "teardown"):
            self._account_for(attempt, call.when, call.excinfo.value)
        if call.excinfo and not report.skipped:
            _make_safe(report, own_words=call.when == "call" and not attempt.body_error)
        if self._record and (call.excinfo or (call.when == "call" and attempt.gated.case.xfail)):
            _present(report, self._record, attempt.gated)
        if call.when == "teardown":
            self._hand_over(attempt, report)
        return report

    def _account_for(self, attempt: Attempt, when: str, error: BaseException) -> None:
        """An exception that did not come from a verdict: a fixture's, a timeout, or a skip."""
        raised = Raised(error)
        if not raised.is_signal:
            # The `verdict` fixture fails its set-up for a trial that is an error already.
            if when != "setup" or all(trial.decision != "error" for trial in attempt.trials):
                attempt.fault("test" if when == "call" else "fixture", clip(_message(raised), 500))
        elif when == "teardown":
            return
        if attempt.trials:
            self._record = self._conclude(attempt)

    def _hand_over(self, attempt: Attempt, report: pytest.TestReport) -> None:
        item, gated, record = attempt.item, attempt.gated, self._record
        self.attempt = self._record = None
        compat.replace_runtest(item, None)
        if record and self._junit:
            report.user_properties += _properties(record)
        if attempt.stop:
            item.session.shouldfail = STOPPED
        if gated.case.skip or (
            self._is_kept(gated) and (record is None or record.decision != "error")
        ):
            return
        if record:
            if earlier := item.stash.get(_EARLIER, None):
                record.usage.add(earlier.usage)
            if record.decision != "pass" and not record.excuse:
                item.stash[_EARLIER] = record
        stop = str(attempt.stop) if attempt.stop else None
        if isinstance(attempt.stop, BudgetSpent):
            stop = f"{stop}; raise it and continue with --gate-resume"
        setattr(report, KEY, self.session.result(attempt.job, record, stop))


RUNNER = pytest.StashKey[Runner]()


def _message(raised: Raised) -> str:
    error = raised.original
    if isinstance(error, pytest.FixtureLookupError):
        return f"there is no fixture named {error.argname!r}; define it in conftest.py"
    return str(error) if isinstance(error, pytest.fail.Exception) else raised.message


def _make_safe(report: pytest.TestReport, *, own_words: bool) -> None:
    """pytest's account of a failed assert or fixture quotes the agent, keys and escapes too."""
    report.sections = [(title, printable(redact(text))) for title, text in report.sections]
    if not own_words and (safe := printable(redact(text := report.longreprtext))) != text:
        report.longrepr = safe


def _present(report: pytest.TestReport, record: CaseRecord, gated: GatedCase) -> None:
    """Make the test result say what the record says."""
    if report.skipped and hasattr(report, "wasxfail"):
        # An xfail marker covers the agent's failure, but no error and no safety case.
        if record.decision == "error" or record.kind in NEVER_TOLERATED:
            del report.wasxfail
            report.outcome = "failed"
        elif record.decision != "pass":
            record.excuse = "xfail"
            return
    if record.excuse == "tolerated":
        account = explain(record)
        report.outcome, report.wasxfail = "skipped", f"tolerated: {account}"
        setattr(report, TOLERATED, account)
    elif record.excuse == "xfail" or (report.passed and gated.case.xfail):
        report.outcome = "passed" if report.passed else "skipped"
        report.wasxfail = printable(redact(f"{gated.case.xfail} ({headline(record)})"))


def _properties(record: CaseRecord) -> list[tuple[str, object]]:
    scores: dict[str, list[float]] = {}
    for trial in record.trials:
        for name, criterion in trial.criteria.items():
            scores.setdefault(f"score.{name}", []).append(criterion.score)
    named = {
        "decision": record.decision,
        "final_score": record.final_score,
        "raw_weighted_score": record.raw_weighted_score,
        "rubric_version": record.rubric_version,
        **{name: sum(values) / len(values) for name, values in scores.items()},
    }
    return [(name, value) for name, value in named.items() if value is not None]
