"""Evaluates cases, many at a time, for pytest and the command line alike."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, wait
from contextvars import copy_context
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from pytest_agentgate.common.concurrency import (
    BackgroundLoop,
    prepared_call,
    run_without_loop,
    settled,
    unwrapped,
)
from pytest_agentgate.common.errors import BudgetSpent, CallError, SimulatedUserError, UsageError
from pytest_agentgate.common.jsonio import digest, plain
from pytest_agentgate.common.secrets import unseal
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import load
from pytest_agentgate.engine.job import Job
from pytest_agentgate.engine.model_calls import ModelCalls
from pytest_agentgate.grading.grading import grade
from pytest_agentgate.grading.rule_results import note_failure
from pytest_agentgate.grading.scoring import fail_hard
from pytest_agentgate.inputs.limits import MAX_RUN_CHARACTERS
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.inputs.transcripts.failures import mark_failures
from pytest_agentgate.judge.judges import Judges
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.store.recording import Recording, load_recording
from pytest_agentgate.strength.tester import StrengthTester
from pytest_agentgate.trial.current import Context, entered
from pytest_agentgate.trial.own_thread import Loop
from pytest_agentgate.trial.raised import Raised
from pytest_agentgate.trial.trial import Trial
from pytest_agentgate.trial.user_code import DirectCode, UserCode, Workers

T = TypeVar("T")
# In multiples of the concurrency: the cases that are started ahead; the fewest under way that keep
# the agent's and the judge's slots full; and the most that may pile up behind a slow one.
_WINDOW, _BUSY, _MOST_AHEAD = 4, 2, 32


class Engine:
    """`lane` of `lanes` processes share the concurrency and the budget that the settings give."""

    def __init__(
        self,
        settings: Settings,
        to_run: Callable[[Any], Run] = to_run,
        *,
        lane: int = 0,
        lanes: int = 1,
        recording: Recording | None = None,
        code: str | None = None,
        deadlines: bool = True,
    ) -> None:
        self.settings, self.to_run = settings, to_run
        self._code = code
        self.meter = Meter(settings, lane, lanes)
        if recording is None and settings.played_back:
            recording = load_recording(settings.played_back)
        self.recording = recording
        agents, judges = (
            max(1, len(range(lane, limit or settings.concurrency, lanes)))
            for limit in (settings.agent_concurrency, settings.judge_concurrency)
        )
        self.model_calls = ModelCalls(settings, self.meter)
        self.judges = Judges(settings, self.meter, judges, recording if settings.replay else None)
        self.cache = self.judges.cache
        self.strength = StrengthTester(settings)
        self.concurrency = max(agents, judges)
        self.window = _WINDOW * self.concurrency
        self._loop = BackgroundLoop("agentgate-engine")
        self.workers = Workers()
        self.own_thread = self.workers.own_thread
        self._timeout = settings.agent_timeout if deadlines else None
        self._agent_slots = asyncio.Semaphore(agents)
        self.under_way: set[Future[Any]] = set()

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run `work` on the engine's loop, which is the one that judge clients must be used on."""
        return self._loop.submit(work)

    def start(self, job: Job, numbers: range | None = None) -> Future[list[Verdict]]:
        """Start the trials of these numbers, or else all of the job's."""
        return self._started(job, self._verdicts(job, numbers or job.numbers))

    def start_grading(self, job: Job, case: Case, number: int, run: Run) -> Future[Verdict]:
        """Grade a run that the caller got from the agent."""
        return self._started(job, self._verdict(job, self.new_trial(job, case, number), run))

    def has_idle_slots(self, ahead: int) -> bool:
        """Whether to start more cases, with `ahead` of them started and waiting for their turn."""
        is_busy = len(self.under_way) >= _BUSY * self.concurrency
        return not is_busy and ahead < _MOST_AHEAD * self.concurrency

    def stream(
        self, jobs: Iterable[Job], *, in_order: bool = True
    ) -> Iterator[tuple[Job, list[Verdict]]]:
        """The results in order, or else each as it ends. Only a bounded number are in memory."""
        started: dict[Future[list[Verdict]], Job] = {}
        waiting = iter(jobs)
        ended: deque[Future[list[Verdict]]] = deque()

        def is_ready() -> bool:
            return next(iter(started)).done() if in_order else bool(ended)

        def has_room() -> bool:
            ahead = len(started)
            return upcoming is not None and (ahead < self.window or self.has_idle_slots(ahead))

        def end(future: Future[list[Verdict]]) -> None:
            if not in_order:
                ended.append(future)
            self.own_thread.wake()

        upcoming = next(waiting, None)
        spent: BudgetSpent | None = None
        while upcoming or started:
            if started and is_ready():
                future = next(iter(started)) if in_order else ended.popleft()
                job, error = started.pop(future), future.exception()
                if isinstance(error, BudgetSpent) and not in_order:
                    # The calls that are in flight are paid for, so their results are awaited.
                    spent, upcoming = error, None
                else:
                    yield job, future.result()
            elif upcoming and not (started or upcoming.suite.waits):
                work = self._verdicts(upcoming, upcoming.numbers)
                yield upcoming, copy_context().run(run_without_loop, work)
                upcoming = next(waiting, None)
            elif upcoming and has_room():
                future = self.start(upcoming)
                started[future] = upcoming
                future.add_done_callback(end)
                upcoming = next(waiting, None)
            else:
                self.own_thread.wait(lambda: is_ready() or has_room())
        if spent:
            raise spent

    def drain(self, patience: float, loop: Loop | None = None) -> None:
        """Cancel all work, and give calls that are under way `patience` seconds to end."""
        self._loop.cancel_all(patience)
        self.workers.drain(patience, loop)

    def reconnect(self) -> None:
        """Drop all work, and give judges that stopped the run another chance."""
        self.drain(patience=0.5)
        wait([self.submit(self.judges.disconnect())], timeout=1)

    def close(self) -> None:
        self.drain(patience=0.5)
        if self._loop.is_running:
            wait([self.submit(self.judges.disconnect())], timeout=1)
        self.workers.close()
        self.model_calls.close()
        self._loop.close()
        if self.cache:
            self.cache.close()

    def _started(self, job: Job, work: Coroutine[Any, Any, T]) -> Future[T]:
        """The future raises `StopRun`, or `Raised` where users' code skipped the case."""
        if not job.suite.waits:
            future, settle = prepared_call(partial(run_without_loop, work))
            settle()
            return future
        future = self.submit(work)
        self.under_way.add(future)
        future.add_done_callback(self._ended)
        return future

    def _ended(self, future: Future[Any]) -> None:
        self.under_way.discard(future)
        self.own_thread.wake()

    def new_trial(self, job: Job, row: Case, number: int) -> Trial:
        caller = UserCode if job.suite.waits else DirectCode
        trial = Trial(
            job.suite.name,
            row,
            number,
            user_code=caller(self.workers, job.place, self._timeout),
            to_run=self.to_run,
            judge=job.judge,
            judge_slots=self.judges.slots,
            alone=job.alone,
            fresh=job.numbers is not None,
            logs=[] if job.holds_logs else None,
        )
        self.model_calls.attach(trial)
        job.trials.append(trial)
        return trial

    async def _verdicts(self, job: Job, numbers: range | None) -> list[Verdict]:
        own = job.suite.trials(job.case)
        rows = [(n, own[n] if n < len(own) else job.case) for n in numbers or range(len(own))]
        works = [self._verdict(job, self.new_trial(job, row, number)) for number, row in rows]
        results = await settled(works, together=job.suite.waits and not job.alone)
        graded = [result for result in results if isinstance(result, Verdict)]
        # A skip or a stop in one trial must not hide a hard failure in another.
        return graded if any(verdict.hard for verdict in graded) else unwrapped(results)

    async def _verdict(self, job: Job, trial: Trial, run: Run | None = None) -> Verdict:
        # Grading may fill in the case's input, which is part of the key.
        key = _recording_key(trial) if self.recording else ""
        with entered(Context(trial)):
            verdict = await self._graded(job, trial, run)
            job.uncaught[trial.number] = await self.strength.test(job.suite, trial, verdict)
        if job.suite.recorded or job.suite.mode.measures_judge:
            verdict.origin = "recorded"
        elif self.recording and run is None:
            verdict.origin = "replay" if self.settings.replay else "regrade"
            verdict.code = self.recording.code.get(key)
        else:
            verdict.origin, verdict.code = "live", self._code
        return verdict

    async def _graded(self, job: Job, trial: Trial, run: Run | None) -> Verdict:
        try:
            run = run or await self._run(job, trial)
        except Raised as raised:
            if raised.is_signal:
                raise
            trial.raised = raised.original
            fault = Fault.of("agent", raised.original)
            return Verdict.broken(
                replace(fault, message=raised.message, traceback=raised.traceback)
            )
        except SimulatedUserError as error:
            return Verdict.broken(Fault.of("judge", error))
        except (CallError, UsageError) as error:
            return Verdict.broken(Fault.of("agent", error))
        if trial.case.input is None:
            trial.case = replace(trial.case, input=run.input)
        mark_failures(run, [each.pattern for each in self.settings.tool_failures])
        if trial.cleanup_failure:
            verdict = Verdict("fail", run=run)
            return failed_by(verdict, "per_case's clean-up", trial.cleanup_failure)
        return await grade(trial, run, job.suite.rules, job.suite.grader)

    async def _run(self, job: Job, trial: Trial) -> Run:
        """The agent's run: from the row, the recording, or a call."""
        settings, case = self.settings, trial.case
        if (answer := job.suite.grader.stored_answer(case)) is not None:
            return self.to_run(answer)
        if job.suite.recorded and case.run:
            return case.run
        if self.recording is None:
            run = await self._call_agent(job, trial)
        elif (entry := self.recording.entries.get(_recording_key(trial))) is not None:
            run = load(Run, unseal(entry), "the recording")
        else:
            raise CallError("the recording has no run of this case and trial; record it again")
        if settings.record:
            trial.recording[_recording_key(trial)] = plain(run)
        return run

    async def _call_agent(self, job: Job, trial: Trial) -> Run:
        assert job.agent
        async with self._agent_slots:
            self.meter.check(Usage())
            self.meter.charge(Usage(agent_calls=1))
            run = await job.agent.run(trial)
        if sum(len(step.content) for step in run.steps) > MAX_RUN_CHARACTERS:
            raise CallError(f"its run has over {MAX_RUN_CHARACTERS:,} characters, the most allowed")
        run.latency_overlap = round(min(trial.user_code.stalled, run.latency or 0), 4)
        return self.model_calls.accounted(trial, run)


def _recording_key(trial: Trial) -> str:
    case = trial.case
    asked = (case.input, case.get("turns"), case.get("user"))
    return digest(trial.suite, case.id, asked, trial.number, length=32)


def failed_by(verdict: Verdict, name: str, error: BaseException) -> Verdict:
    """Make `verdict` a hard failure, for an assert that failed outside any rule."""
    result = RuleResult(name, "fail", "reasoning", "decision")
    note_failure(result, error)
    verdict.rules.append(result)
    return fail_hard(verdict)
