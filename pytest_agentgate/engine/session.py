"""One run of the gate, for pytest, `agentgate eval` and `agentgate watch` alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from pytest_agentgate.agents.base import Agent
from pytest_agentgate.common.errors import StopRun, UsageError
from pytest_agentgate.common.secrets import protect_named
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.termination import terminating_as_interrupt
from pytest_agentgate.engine.case_record import case_record
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.engine.job import Job
from pytest_agentgate.engine.journal import Journal
from pytest_agentgate.engine.messages import Assignment, CaseResult, FreshTrials, Stage
from pytest_agentgate.engine.run_log import RunLog
from pytest_agentgate.engine.selection import Selection
from pytest_agentgate.inputs.identity import id_without_words
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.record import CaseRecord, RunEvents, RunRecord
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.suite.building import build_suite
from pytest_agentgate.suite.hooks import Hooks
from pytest_agentgate.suite.spec import SuiteSpec
from pytest_agentgate.suite.suite import Suite
from pytest_agentgate.trial.observing import instrumented
from pytest_agentgate.trial.raised import Raised


class Session:
    """Builds suites, selects cases, runs their jobs and accounts for what they cost.

    With no `assignment` it also decides, and keeps the run's folder in `log`. A process that only
    runs cases, such as an xdist worker, is given its assignment and has no log.
    """

    def __init__(
        self,
        settings: Settings,
        hooks: Hooks,
        assignment: Assignment | None = None,
        *,
        deadlines: bool = True,
    ) -> None:
        protect_named(settings.judge_headers)
        self.settings, self.hooks = settings, hooks
        with ExitStack() as stack:
            if assignment is None:
                self.log = stack.enter_context(RunLog(settings, hooks))
                self._journal = stack.enter_context(closing(Journal(self.log.folder)))
                assignment = self._own_assignment()
            stack.enter_context(terminating_as_interrupt())
            stack.enter_context(instrumented())
            self.engine = Engine(
                settings,
                hooks.to_run,
                lane=assignment.lane,
                lanes=assignment.lanes,
                recording=assignment.recording,
                code=assignment.code,
                deadlines=deadlines,
            )
            self._resources = stack.pop_all()
        self.assignment = assignment
        self.selection = Selection(settings, assignment.scope)
        # The results of a resumed run that stand, by suite and id.
        self.kept = {(case.suite, case.id): case for case in assignment.kept}
        self.unfinished = {(case.suite, case.id): case for case in assignment.unfinished}
        # What the results that were handed on have cost.
        self._accounted = Usage()
        self._notes: dict[str, None] = {}
        self._events: RunEvents | None = None

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _own_assignment(self) -> Assignment:
        assignment = self.log.assignment()
        assignment.code = self.log.plan.code
        assignment.confirms = self.log.baseline is not None and not self.settings.no_confirm
        if not self.settings.resume:
            self._journal.delete()
        for entry in self._journal.entries():
            judge = entry.case.judge.model if entry.case and entry.case.judge else None
            self.log.keep_recording(entry.recording, judge)
            if entry.stage == "unfinished" and entry.case and entry.case.decision != "error":
                assignment.unfinished.append(entry.case)
        return assignment

    def suite(self, name: str, spec: SuiteSpec, base: Path) -> Suite:
        return build_suite(name, spec, base, self.settings, self.hooks)

    def job(
        self, suite: Suite, case: Case, agent: Agent | None = None, judge: object = None
    ) -> Job:
        """`judge` is by default the one that the settings describe."""
        judges = self.engine.judges
        connected = judges.connect(judge or judges.configured()) if suite.needs_judge else None
        return Job(suite, case, agent, connected)

    def conclude(
        self, job: Job, verdicts: list[Verdict], attempts: list[list[Verdict]] | None = None
    ) -> CaseRecord:
        held = self.assignment.held.get(job.suite.name, {}).get(id_without_words(job.case.id))
        in_baseline = held == job.case.content
        return case_record(
            job, verdicts, self.settings.root, attempts=attempts, in_baseline=in_baseline
        )

    def result(
        self, job: Job, record: CaseRecord | None, stop: str | None = None, stage: Stage = "final"
    ) -> CaseResult:
        """What to hand to the deciding process. Then the job's cost counts as its case's."""
        if record and stage != "unfinished" and not job.is_accounted:
            job.is_accounted = True
            self._accounted.add(job.usage)
        return CaseResult(job.suite.name, record, job.recording, stop, stage)

    def take(self, result: CaseResult, line: str | None = None) -> None:
        """Store a result, in the deciding process. This may set `log.events.stopped`."""
        try:
            if result.stage == "unfinished" or result.recording:
                self._journal.append(result)
        except UsageError as error:
            self.log.events.stopped = self.log.events.stopped or str(error)
        if result.stage == "fresh":
            self.log.take_fresh(result)
        elif result.stage == "final":
            self.log.take(result, line)

    def next_trials(self) -> list[FreshTrials]:
        """What the decision wants to ask again, once all that was asked so far is in."""
        if not self.assignment.confirms or self.log.events.stopped:
            return []
        return self.log.next_trials()

    def results(self, jobs: Iterable[Job], *, in_order: bool = True) -> Iterator[CaseResult]:
        """Run `jobs` where there is no pytest."""
        try:
            for job, verdicts in self.engine.stream(jobs, in_order=in_order):
                stage: Stage = "fresh" if job.numbers else "final"
                yield self.result(job, self.conclude(job, verdicts), stage=stage)
        except Raised as raised:
            if isinstance(raised.original, KeyboardInterrupt):
                raise raised.original from None
            message = f"a rule or the agent raised {raised.message}, which needs pytest"
            raise StopRun(message) from None

    def note(self, text: str) -> None:
        """Say `text` once in the summary."""
        self._notes[text] = None

    def stop_work(self) -> RunEvents:
        """End all calls, and say what was paid for that no result holds."""
        if self._events is None:
            self.engine.close()
            unused = replace(self.engine.meter.total)
            unused.add(self._accounted, -1)
            cache_notes = self.engine.cache.notes if self.engine.cache else []
            notes = [*self._notes, *cache_notes, *self.engine.model_calls.notes]
            self._events = RunEvents(notes=notes, unused=unused)
        return self._events

    def finish(self, last_steps: Sequence[Callable[[RunRecord], None]] = ()) -> RunRecord:
        """Decide, and store the decision."""
        self.log.events.absorb(self.stop_work())
        record = self.log.finish(last_steps)
        if not self.log.events.stopped:
            self._journal.delete()
        return record

    def close(self) -> None:
        self.stop_work()
        self._resources.close()
