"""Runs gated items, in the one process or in an xdist worker."""

from collections.abc import Generator
from dataclasses import replace
from functools import partial

import pytest

from pytest_agentgate.agents.calls import Raised
from pytest_agentgate.common.errors import BudgetSpent
from pytest_agentgate.common.secrets import protect_environment, redact
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import clip, printable
from pytest_agentgate.decision import early_stop
from pytest_agentgate.engine.case_record import case_record
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.model.record import CaseRecord, Circumstances, Usage
from pytest_agentgate.model.vocabulary import NEVER_TOLERATED
from pytest_agentgate.plugin.attempt import PER_TRIAL, Attempt
from pytest_agentgate.plugin.briefing import KEY, Briefing, Collected, Result
from pytest_agentgate.plugin.collection import SLOT, Collection, Slot
from pytest_agentgate.plugin.lookahead import LookAhead
from pytest_agentgate.report.failure import explain, headline

STOPPED = "agentgate stopped the run"
TOLERATED = "tolerated"
# Seconds that calls under way get to end before their fixtures are torn down.
_PATIENCE = 5
_EARLIER = pytest.StashKey[CaseRecord]()


class Runner:
    def __init__(
        self, config: pytest.Config, settings: Settings, collection: Collection, briefing: Briefing
    ) -> None:
        self._config, self._settings = config, settings
        self._collection, self._briefing = collection, briefing
        self._kept = {(case.suite, case.id): case for case in briefing.kept}
        self._debugging = bool(config.getoption("usepdb", False))
        self._junit = bool(config.getoption("xmlpath", None))
        self.engine = Engine(
            settings,
            collection.extensions,
            lane=briefing.lane,
            lanes=briefing.lanes,
            tape=briefing.tape,
            deadlines=not self._debugging,
        )
        self._lookahead = LookAhead(config, self.engine, self._window(), self._is_kept)
        config.pluginmanager.register(self._lookahead.liveness, "agentgate-liveness")
        self._accounted = Usage()
        self._closing: Circumstances | None = None
        # Of the item that is running.
        self.attempt: Attempt | None = None
        self._record: CaseRecord | None = None

    def _window(self) -> int:
        """All that is in flight when a run stops is paid for in vain."""
        if self._settings.early_stop:
            return max(1, min(self.engine.concurrency, early_stop.WINDOW // self._briefing.lanes))
        return self.engine.concurrency if self._config.getoption("maxfail") else self.engine.window

    def _is_kept(self, slot: Slot) -> bool:
        return (slot.suite.name, slot.case.id) in self._kept

    def plan(self, items: list[pytest.Item]) -> Collected:
        briefing = self._briefing
        # Test modules and conftest files may have loaded keys by now.
        protect_environment()
        self._lookahead.plan(items[briefing.lane :: briefing.lanes] if briefing.fixed_lane else [])
        slots = ((item.nodeid, item.stash[SLOT]) for item in items if SLOT in item.stash)
        return Collected(
            [suite.plan for suite in self._collection.suites.values()],
            [(nodeid, s.suite.name, s.case.id) for nodeid, s in slots if not s.case.skip],
        )

    def close(self) -> Circumstances:
        if self._closing is None:
            self.engine.close()
            self._lookahead.close()
            unused = replace(self.engine.meter.total)
            unused.add(self._accounted, -1)
            cache_notes = self.engine.cache.notes if self.engine.cache else []
            self._closing = Circumstances(
                notes=[*self._lookahead.notes, *cache_notes], unused=unused
            )
        return self._closing

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        self.attempt = self._record = None
        if SLOT in item.stash and isinstance(item, pytest.Function):
            self.attempt = Attempt(item, self.engine, self._lookahead)
            # Filled in for each trial. Having a value spares pytest from setting the fixture up.
            item.funcargs.update(dict.fromkeys(PER_TRIAL))
            vars(item)["runtest"] = partial(self._run, self.attempt)
        return (yield)

    def _run(self, attempt: Attempt) -> None:
        item, slot = attempt.item, attempt.slot
        if not (record := self._kept.get((slot.suite.name, slot.case.id))):
            attempt.run(partial(type(item).runtest, item))
            record = self._conclude(attempt)
        self._record = record
        if record.decision == "pass":
            return
        if error := attempt.body_error or (self._debugging and attempt.job.raised):
            item.add_report_section("call", "agentgate", explain(record))
            raise error
        pytest.fail(explain(record), pytrace=False)

    def _conclude(self, attempt: Attempt) -> CaseRecord:
        item, slot = attempt.item, attempt.slot
        earlier = item.stash.get(_EARLIER, None)
        held = self._briefing.held.get(slot.suite.name, {}).get(slot.case.id)
        record = case_record(
            attempt.job,
            attempt.trials,
            self._settings.root,
            attempts=[*earlier.attempts, earlier.trials] if earlier else None,
            in_baseline=held == slot.case.content,
        )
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
        if self._record and (call.excinfo or (call.when == "call" and attempt.slot.case.xfail)):
            _present(report, self._record, attempt.slot)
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
        item, slot, record = attempt.item, attempt.slot, self._record
        self.attempt = self._record = None
        del vars(item)["runtest"]
        if record and self._junit:
            report.user_properties += _properties(record)
        if attempt.stop:
            item.session.shouldfail = STOPPED
        if slot.case.skip or (
            self._is_kept(slot) and (record is None or record.decision != "error")
        ):
            return
        if record:
            self._accounted.add(record.usage)
            if earlier := item.stash.get(_EARLIER, None):
                record.usage.add(earlier.usage)
            if record.decision != "pass" and not record.excuse:
                item.stash[_EARLIER] = record
        stop = str(attempt.stop) if attempt.stop else None
        if isinstance(attempt.stop, BudgetSpent):
            stop = f"{stop}; raise it and continue with --gate-resume"
        setattr(report, KEY, Result(slot.suite.name, record, attempt.job.tab.tape, stop))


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


def _present(report: pytest.TestReport, record: CaseRecord, slot: Slot) -> None:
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
        report.outcome, report.wasxfail = "skipped", f"{TOLERATED}: {explain(record)}"
    elif record.excuse == "xfail" or (report.passed and slot.case.xfail):
        report.outcome = "passed" if report.passed else "skipped"
        report.wasxfail = printable(redact(f"{slot.case.xfail} ({headline(record)})"))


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
