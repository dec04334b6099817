"""`agentgate eval`: one pass over stored traces, or over a suite's own dataset."""

import heapq
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from pytest_agentgate.agents.base import Agent
from pytest_agentgate.common.command_line import join_command
from pytest_agentgate.common.errors import StopRun, UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.spool import Spool
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.common.text import counted
from pytest_agentgate.engine.job import Job
from pytest_agentgate.engine.messages import FreshTrials
from pytest_agentgate.engine.session import Session
from pytest_agentgate.inputs.dataset import dataset_version
from pytest_agentgate.inputs.limits import MB
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.plan import SuitePlan
from pytest_agentgate.model.record import RunEvents, RunRecord
from pytest_agentgate.model.vocabulary import LAYERS
from pytest_agentgate.traffic.filters import TraceFilters
from pytest_agentgate.traffic.stored import files_of, gathered, stored_cases
from pytest_agentgate.traffic.task import Task, gradable

T = TypeVar("T")
_SMALL = 8 * MB


@dataclass
class _Work:
    """The suites, and the jobs of those of their cases that are to be graded."""

    plans: list[SuitePlan]
    # Case ids, by suite.
    selected: dict[str, list[str]]
    jobs: Iterable[Job]
    # Makes a new job, by suite and id, for each case that can be run again.
    makers: dict[tuple[str, str], Callable[[], Job]] = field(default_factory=dict)

    def again(self, request: FreshTrials) -> Job:
        job = self.makers[request.suite, request.case]()
        job.numbers = range(request.first, request.first + request.count)
        return job


class Evaluation:
    def __init__(self, task: Task, *, progress: bool, typed: list[str]) -> None:
        self._task, self._progress, self._typed = task, progress, typed
        self.was_interrupted = False
        self._filters = TraceFilters(task.online, task.settings.seed)

    def run(self) -> tuple[RunRecord, Path]:
        with ExitStack() as stack:
            session = stack.enter_context(self._task.session())
            log, has_traces = session.log, self._task.online.traces
            work = self._of_traces(session, stack) if has_traces else self._of_datasets(session)
            log.begin(work.plans, work.selected)
            self._explain(log.events, work.plans)
            total = sum(map(len, work.selected.values())) - len(session.kept)
            jobs = (job for job in work.jobs if (job.suite.name, job.case.id) not in session.kept)
            try:
                self._grade(session, jobs, total)
                while requests := session.next_trials():
                    self._grade(session, map(work.again, requests), len(requests))
            except (StopRun, KeyboardInterrupt) as stop:
                self.was_interrupted = isinstance(stop, KeyboardInterrupt)
                log.events.stopped = f"{str(stop) or 'interrupted'}; continue with --resume"
            return session.finish([partial(self._say_how_to_verify, log.folder)]), log.folder

    def _grade(self, session: Session, jobs: Iterable[Job], total: int) -> None:
        # The sequential test needs the random order that the cases were given.
        results = session.results(jobs, in_order=session.settings.early_stop)
        for result in self._shown(results, "grading", total):
            session.take(result)
            if session.log.events.stopped:
                return

    def _say_how_to_verify(self, folder: Path, record: RunRecord) -> None:
        """A stored trace stays as it is, so only a new run of its question shows an agent's fix."""
        promote = join_command(["agentgate", "promote", relative_path(folder, Path.cwd())])
        gate = join_command(["pytest", "--agent-gate", relative_path(self._task.path, Path.cwd())])
        again = join_command(["agentgate", *(word for word in self._typed if word != "--resume")])
        for group in record.diagnosis:
            needs_new_run = self._task.online.traces and group.cause in (*LAYERS, "unknown")
            group.command = f"{promote} && {gate}" if needs_new_run else again

    def _of_datasets(self, session: Session) -> _Work:
        task, file = self._task, self._task.file
        if not file.dataset:
            raise UsageError(f"{task.path} has no `dataset`; name the traces to grade after it")
        specs = file.suites(task.path.parent)
        suites = [task.suite(session, name, spec) for name, spec in specs.items()]
        # Whoever grades what is stored does not expect the agent to be called.
        runnable = suites[:1] if all(dataset.recorded for dataset in file.dataset) else suites
        if file.skip_without_judge and not (task.settings.judge_model or task.settings.replay):
            runnable = [suite for suite in runnable if not suite.needs_judge]
        entries = []
        for suite in runnable:
            cases = {case.id: case for case in suite.cases if self._filters.takes(case)}
            entries += [(suite, cases[name]) for name in self._limited(list(cases))]
        self._filters.check_names()
        agent = self._agent() if any(suite.needs_agent for suite in runnable) else None
        selected: dict[str, list[str]] = {}
        makers: dict[tuple[str, str], Callable[[], Job]] = {}
        for suite, case in (entries[place] for place in session.selection.choose(entries)):
            if not case.skip:
                selected.setdefault(suite.name, []).append(case.id)
                makers[suite.name, case.id] = partial(session.job, suite, case, agent)
        if any(suite.needs_judge for suite in runnable):
            # A missing judge is refused before the run's folder is written.
            session.engine.judges.configured()
        jobs = (make() for make in makers.values())
        return _Work([suite.plan for suite in suites], selected, jobs, makers)

    def _agent(self) -> Agent | None:
        from pytest_agentgate.agents.spec import build_agent

        named = self._task.file.agent
        if self._task.settings.played_back:
            return None
        if named is None or (isinstance(named, str) and ":" not in named):
            raise UsageError(
                f"{self._task.path}: its agent is a pytest fixture; name the traces to grade, "
                "give `agent: module:attribute`, or run it with pytest --agent-gate"
            )
        return build_agent(named, self._task.path.parent)

    def _of_traces(self, session: Session, stack: ExitStack) -> _Work:
        suite = self._task.suite_for_traces(session)
        source, base = self._task.traces, self._task.traces_base
        stats = [path.stat() for path in files_of(source, base)]
        spool = stack.enter_context(Spool[Case](small=sum(s.st_size for s in stats) < _SMALL))
        # A resume must not keep results from files that have changed since.
        states = [(s.st_size, s.st_mtime_ns) for s in stats]
        plan = replace(suite.plan, answers_version=digest(states, self._filters.narrowed))
        passed_over: set[str] = set()

        def read() -> Iterator[Case]:
            for case in self._shown(stored_cases(source, base), "reading"):
                if case.skip:
                    plan.skipped += 1
                elif not (self._filters.takes(case) and session.selection.has_wanted_tags(case)):
                    if case.id not in passed_over:
                        plan.cases += 1
                    if "trial" in case.row:
                        passed_over.add(case.id)
                elif spool.add(gradable(case, suite)):
                    plan.cases += 1
                    yield case

        plan.dataset_version = dataset_version(read())
        if not plan.cases:
            raise UsageError("there is no trace to grade in those files; name others")
        self._filters.check_names()
        for case_id in spool.repeated():
            spool.replace(gathered(spool.rows(case_id)))
        ids = self._limited(spool.ids())
        session.engine.strength.expect(suite, ids, lambda case_id: spool.rows(case_id)[0])
        return _Work([plan], {plan.name: ids}, (session.job(suite, spool.pop(i)) for i in ids))

    def _limited(self, ids: list[str]) -> list[str]:
        """A fair sample of that many, in the order of the files."""
        if (limit := self._task.online.limit) is None:
            return ids
        kept = set(heapq.nsmallest(limit, ids, key=self._filters.rank))
        return [case_id for case_id in ids if case_id in kept]

    def _explain(self, events: RunEvents, plans: list[SuitePlan]) -> None:
        if narrowed := self._filters.narrowed:
            events.partial_reasons.append(f"it was narrowed by {', '.join(narrowed)}")
        if skipped := sum(plan.skipped for plan in plans):
            events.notes.append(
                f"skipped {counted(skipped, 'case')}: marked so, or traced without content"
            )

    def _shown(self, items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
        if not self._progress:
            return items
        from tqdm import tqdm

        return tqdm(items, title, total, leave=False, file=sys.stderr, unit=" traces")
