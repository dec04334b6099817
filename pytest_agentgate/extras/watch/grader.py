"""Grades the traces that are ripe, and commits each result together with the rolling figures."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from pathlib import Path

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.storage import load
from pytest_agentgate.engine.job import Job
from pytest_agentgate.engine.session import Session
from pytest_agentgate.extras.watch.rolling import Alert, Rolling, Sample
from pytest_agentgate.extras.watch.store import NO_AGENT, Held, Store
from pytest_agentgate.inputs.dataset import DatasetSpec, iter_cases
from pytest_agentgate.inputs.files import Row
from pytest_agentgate.inputs.limits import MAX_FILE, too_large
from pytest_agentgate.inputs.traces.rows import trace_row
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.suite.suite import Suite
from pytest_agentgate.traffic.filters import TraceFilters
from pytest_agentgate.traffic.task import Task, gradable

DECISIONS = ("pass", "fail", "needs_review", "error")
_COMMIT_SECONDS = 1


class Grader:
    def __init__(self, task: Task, suite: Suite, store: Store, *, fresh_figures: bool) -> None:
        self._task, self._suite, self._store = task, suite, store
        self.selection = TraceFilters(task.online, task.settings.seed)
        self._rows, self._traces = task.traces, DatasetSpec(source=None, recorded=True)
        # Of all traces so far, by decision or by why they were not graded.
        self.counts = Counter[str](store.fact("counts", {}))
        self.graded_now = 0
        # Those that are stored and not yet announced.
        self.alerts = load(list[Alert], store.fact("alerts", []), "the watch state")
        standard = digest(suite.plan.rules, suite.plan.rubrics)
        self.rolling = load(Rolling, store.fact("rolling", {}), "the watch state")
        if fresh_figures or self.rolling.standard != standard:
            self.rolling = Rolling(standard)
        self._outcomes: list[tuple[Held, str]] = []
        self._lines: list[str] = []
        # Traces that met an outage are graded again at each start, and once the judge answers.
        self._postponed: set[str] = set()
        self._on_last_try: set[str] = set()
        self._judge_answered = False
        store.resume_postponed()

    @property
    def at_limit(self) -> bool:
        return self.graded_now == self._task.online.limit

    def grade(self, session: Session, batch: list[Held], go_on: Callable[[], bool]) -> None:
        """`go_on` is asked after each commit. What is left of the batch goes on waiting."""
        started: deque[Held] = deque()
        committed = time.monotonic()
        try:
            for result in session.results(self._jobs(session, batch, started)):
                assert result.case
                self._take(session, started.popleft(), result.case)
                if time.monotonic() - committed > _COMMIT_SECONDS:
                    self._commit()
                    committed = time.monotonic()
                    if not go_on():
                        break
        finally:
            self._commit()

    def _jobs(self, session: Session, batch: list[Held], started: deque[Held]) -> Iterator[Job]:
        for held in batch:
            if self.graded_now + len(started) == self._task.online.limit:
                return
            try:
                case = self._case(held)
                left_out = self._why_not(session, case)
            except UsageError as error:
                self._take_unreadable(session, held, str(error))
                continue
            if case is None or left_out:
                self._note(held, held.earlier if held.earlier in DECISIONS else left_out)
                continue
            started.append(held)
            yield session.job(self._suite, case)

    def _why_not(self, session: Session, case: Case | None) -> str:
        if case is None:
            return NO_AGENT
        if case.skip:
            return "skipped"
        taken = self.selection.takes(gradable(case, self._suite))
        return "" if taken and session.selection.has_wanted_tags(case) else "not_selected"

    def _case(self, held: Held) -> Case | None:
        if held.size > MAX_FILE:
            raise too_large(f"trace {held.key}", "its size", MAX_FILE, "record less in its spans")
        contents = self._store.contents(held.key)
        if held.kind == "unreadable":
            raise UsageError(contents[0])
        spec, row = self._rows, contents[0]
        if held.kind == "spans":
            spec = self._traces
            if (row := trace_row(contents)) is None:
                return None
        source = [Row(row, held.file, held.line)]
        # Only the first is asked for: one row need not have every field that is mapped.
        case = next(iter_cases(spec.model_copy(update={"source": source}), Path()), None)
        if case and held.kind == "row without id":
            case.id = f"{case.id}-{held.key[:8]}"
        if case and case.kind == "regular":
            case.kind = "online"
        return case

    def _take_unreadable(self, session: Session, held: Held, message: str) -> None:
        """It counts as not passed: a broken export must not look like a healthy agent."""
        name = held.key if held.kind == "spans" else f"unreadable-{held.key[:12]}"
        verdict = Verdict("error", f"unreadable: {message}", error=Fault("fixture", message))
        job = Job(self._suite, Case(name, kind="online", file=held.file, line=held.line))
        self._take(session, held, session.conclude(job, [verdict]))

    def _take(self, session: Session, held: Held, record: CaseRecord) -> None:
        """A trace that is graded again for late spans gets a line only if its decision changes."""
        online, regraded = self._task.online, held.earlier in DECISIONS
        self._note(held, record.decision)
        sample, fault = Sample.of(held.key, record), record.trials[0].error
        if fault and fault.culprit == "judge":
            self._judge_answered = False
            # One that fails while the judge answers others has a fault of its own.
            if fault.kind == "outage" and held.key not in self._on_last_try:
                self._postponed.add(held.key)
        elif sample.confidence is not None:
            self._judge_answered = True
        self._on_last_try.discard(held.key)
        if record.decision != held.earlier:
            self._lines.append(safe_json(record))
            session.hooks.case_finished(record)
        if not regraded and record.trials[0].run is not None:
            self.graded_now += 1
        self.rolling.add(sample, online.window, regraded=regraded)
        # Often enough that a backlog cannot carry a bad spell through the window unseen.
        if self.rolling.added % max(1, online.window // 4) == 0:
            self.alerts += self.rolling.changes(online)

    def _note(self, held: Held, outcome: str) -> None:
        if held.earlier:
            self.counts[held.earlier] -= 1
        self.counts[outcome] += 1
        self._outcomes.append((held, outcome))

    def _commit(self) -> None:
        outcomes, lines, self._outcomes, self._lines = self._outcomes, self._lines, [], []
        if outcomes:
            self.alerts += self.rolling.changes(self._task.online)
            facts = {"counts": self.counts, "rolling": self.rolling, "alerts": self.alerts}
            self._store.finish(outcomes, lines, self._postponed, **facts)
            self._postponed = set()
            if self._judge_answered:
                self._on_last_try.update(self._store.resume_postponed())
