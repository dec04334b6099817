"""`agentgate eval`: one pass over stored traces, or over a suite's own dataset."""

import heapq
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from pytest_agentgate.agents.base import Agent
from pytest_agentgate.common.errors import StopRun, UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.text import counted
from pytest_agentgate.engine.case_record import case_record
from pytest_agentgate.engine.engine import Engine, Job
from pytest_agentgate.engine.run_log import Ledger
from pytest_agentgate.inputs.dataset import DatasetSpec, dataset_version
from pytest_agentgate.inputs.limits import MB
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.record import RunRecord, SuitePlan
from pytest_agentgate.model.vocabulary import LAYERS
from pytest_agentgate.suite.suite import Suite, relative_path
from pytest_agentgate.traffic.filters import Selection
from pytest_agentgate.traffic.spool import Spool
from pytest_agentgate.traffic.stored import files_of, gathered, stored_cases
from pytest_agentgate.traffic.streaming import graded
from pytest_agentgate.traffic.task import Task, gradable, judge_for

T = TypeVar("T")
_SMALL = 8 * MB
# Up to this size a suite's own dataset is loaded as pytest loads it, and checked for leaks.
_LARGE_DATASET = 4 * MB


@dataclass
class _Part:
    """A suite, and those of its cases that are to be graded."""

    suite: Suite
    plan: SuitePlan
    ids: list[str]
    case: Callable[[str], Case]
    agent: Agent | None = None


class Evaluation:
    def __init__(self, task: Task, *, progress: bool, typed: list[str]) -> None:
        self._task, self._progress, self._typed = task, progress, typed
        self._selection = Selection(task.online, task.settings.seed)

    def run(self) -> tuple[RunRecord, Path]:
        with ExitStack() as stack:
            ledger = stack.enter_context(closing(Ledger(self._task.settings)))
            engine = stack.enter_context(Engine(self._task.settings))
            parts = self._parts(engine, stack)
            ledger.begin([p.plan for p in parts], {p.plan.name: p.ids for p in parts})
            self._explain(ledger, parts)
            try:
                self._grade(parts, engine, ledger)
            except (StopRun, KeyboardInterrupt) as stop:
                cause = str(stop) or "interrupted"
                ledger.circumstances.stopped = f"{cause}; continue with --resume"
            unused = replace(engine.meter.total)
            ledger.circumstances.notes += engine.cache.notes if engine.cache else []
            for usage in (suite.usage for suite in ledger.suites.values()):
                unused.add(usage, -1)
            for case in ledger.kept.values():
                unused.add(case.usage)
            ledger.circumstances.unused = unused
            parts.clear()
            verify = partial(self._say_how_to_verify, ledger.folder)
            return ledger.finish(last_steps=[verify]), ledger.folder

    def _say_how_to_verify(self, folder: Path, record: RunRecord) -> None:
        """A stored trace stays as it is, so only a new run of its question shows an agent's fix."""
        if not self._task.online.traces:
            return
        promote = shlex.join(["agentgate", "promote", relative_path(folder, Path.cwd())])
        gate = shlex.join(["pytest", "--agent-gate", relative_path(self._task.path, Path.cwd())])
        again = shlex.join(["agentgate", *self._typed])
        for group in record.diagnosis:
            group.command = f"{promote} && {gate}" if group.cause in LAYERS else again

    def _parts(self, engine: Engine, stack: ExitStack) -> list[_Part]:
        task, file = self._task, self._task.file
        base = task.path.parent
        if task.online.traces:
            return [self._streamed([task.traces], task.traces_base, engine, stack)]
        if not file.dataset:
            raise UsageError(f"{task.path} has no `dataset`; name the traces to grade after it")
        specs = file.suites(base)
        if all(dataset.recorded for dataset in file.dataset):
            counts_trials = file.gate.min_passes or any(d.min_passes for d in file.dataset)
            needs_all = file.pairwise or file.calibration or counts_trials
            if not needs_all and _size(file.dataset, base) > _LARGE_DATASET:
                return [self._streamed(file.dataset, base, engine, stack)]
            # Whoever grades what is stored does not expect the agent to be called.
            specs = {file.name: specs[file.name]}
        parts = [self._loaded(task.suite(name, spec), engine) for name, spec in specs.items()]
        self._selection.check_names()
        return parts

    def _loaded(self, suite: Suite, engine: Engine) -> _Part:
        cases = {c.id: c for c in suite.cases if not c.skip and self._selection.takes(c)}
        part = _Part(suite, suite.plan, self._limited(list(cases)), cases.__getitem__)
        if suite.needs_agent and not engine.tape:
            from pytest_agentgate.agents.spec import build_agent

            named = self._task.file.agent
            if named is None or (isinstance(named, str) and ":" not in named):
                raise UsageError(
                    f"{self._task.path}: its agent is a pytest fixture; name the traces to grade, "
                    "give `agent: module:attribute`, or run it with pytest --agent-gate"
                )
            part.agent = build_agent(named, self._task.path.parent)
        judge_for(suite, engine)
        return part

    def _streamed(
        self, datasets: list[DatasetSpec], base: Path, engine: Engine, stack: ExitStack
    ) -> _Part:
        suite = self._task.suite_for_traces()
        judge_for(suite, engine)
        spool = stack.enter_context(Spool(small=_size(datasets, base) < _SMALL))
        # A resume must not keep results from files that have changed since.
        states = [(s.st_size, s.st_mtime_ns) for s in _stats(datasets, base)]
        plan = replace(suite.plan, answers_version=digest(states, self._selection.narrowed))
        passed_over: set[str] = set()

        def read() -> Iterator[Case]:
            cases = (case for spec in datasets for case in stored_cases(spec, base))
            for case in self._shown(cases, "reading"):
                if case.skip:
                    plan.skipped += 1
                elif not self._selection.takes(case):
                    plan.cases += case.id not in passed_over
                    if "trial" in case.row:
                        passed_over.add(case.id)
                elif spool.add(gradable(case, suite)):
                    plan.cases += 1
                    yield case

        plan.dataset_version = dataset_version(read())
        if not plan.cases:
            raise UsageError("there is no trace to grade in those files; name others")
        self._selection.check_names()
        for case_id in spool.repeated():
            spool.replace(gathered(spool.rows(case_id)))
        return _Part(suite, plan, self._limited(spool.ids()), spool.pop)

    def _limited(self, ids: list[str]) -> list[str]:
        """A fair sample of that many, in the order of the files."""
        if (limit := self._task.online.limit) is None:
            return ids
        kept = set(heapq.nsmallest(limit, ids, key=self._selection.rank))
        return [case_id for case_id in ids if case_id in kept]

    def _explain(self, ledger: Ledger, parts: list[_Part]) -> None:
        circumstances = ledger.circumstances
        if narrowed := self._selection.narrowed:
            circumstances.partial_reasons.append(f"it was narrowed by {', '.join(narrowed)}")
        if skipped := sum(part.plan.skipped for part in parts):
            circumstances.notes.append(
                f"skipped {counted(skipped, 'case')}: marked so, or traced without content"
            )

    def _grade(self, parts: list[_Part], engine: Engine, ledger: Ledger) -> None:
        root = self._task.settings.root
        held = ledger.baseline.held() if ledger.baseline else {}
        jobs = (
            Job(part.suite, part.case(case_id), part.agent, judge)
            for part in parts
            for judge in [judge_for(part.suite, engine)]
            for case_id in part.ids
            if (part.suite.name, case_id) not in ledger.kept
        )
        total = sum(len(part.ids) for part in parts) - len(ledger.kept)
        for job, verdicts in self._shown(graded(engine, jobs), "grading", total):
            case = job.case
            in_baseline = bool(held) and held.get(job.suite.name, {}).get(case.id) == case.content
            record = case_record(job, verdicts, root, in_baseline=in_baseline)
            ledger.add(record, tape=job.tab.tape)

    def _shown(self, items: Iterable[T], title: str, total: int | None = None) -> Iterable[T]:
        if not self._progress:
            return items
        from tqdm import tqdm

        return tqdm(items, title, total, leave=False, file=sys.stderr, unit=" traces")


def _stats(datasets: list[DatasetSpec], base: Path) -> list[os.stat_result]:
    return [path.stat() for spec in datasets for path in files_of(spec, base)]


def _size(datasets: list[DatasetSpec], base: Path) -> int:
    return sum(stat.st_size for stat in _stats(datasets, base))
