"""Evaluates cases, many at a time, for pytest and the command line alike."""

import asyncio
import json
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any, TypeVar

from pytest_agentgate.common.concurrency import (
    LONGEST_WAIT,
    BackgroundLoop,
    result_of,
    run_without_loop,
    settled,
    unwrapped,
)
from pytest_agentgate.common.errors import CallError, SimulatedUserError, UsageError
from pytest_agentgate.common.jsonio import digest, plain
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import load
from pytest_agentgate.engine.job import Job
from pytest_agentgate.grading.grading import grade
from pytest_agentgate.inputs.limits import MAX_RUN_CHARACTERS
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.judge.judges import Judges
from pytest_agentgate.judge.spending import Meter
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.store.recording import Recording, load_recording
from pytest_agentgate.trial.current import Context, entered
from pytest_agentgate.trial.raised import Raised
from pytest_agentgate.trial.trial import Trial
from pytest_agentgate.trial.user_code import DirectCode, UserCode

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
        deadlines: bool = True,
    ) -> None:
        self.settings, self.to_run = settings, to_run
        self.meter = Meter(settings, lane, lanes)
        if recording is None and settings.played_back:
            recording = load_recording(settings.played_back)
        self.recording = recording
        agents, judges = (
            max(1, len(range(lane, limit or settings.concurrency, lanes)))
            for limit in (settings.agent_concurrency, settings.judge_concurrency)
        )
        self.judges = Judges(settings, self.meter, judges, recording if settings.replay else None)
        self.cache = self.judges.cache
        self.concurrency = max(agents, judges)
        self.window = _WINDOW * self.concurrency
        self._loop = BackgroundLoop("agentgate-engine")
        self._user_code = UserCode(settings.agent_timeout if deadlines else None)
        self._direct_code = DirectCode(None)
        self._agent_slots = asyncio.Semaphore(agents)
        self._under_way: set[Future[list[Verdict]]] = set()
        self._one_ended = threading.Event()

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run `work` on the engine's loop, which is the one that judge clients must be used on."""
        return self._loop.submit(work)

    def start(self, job: Job) -> Future[list[Verdict]]:
        future = self.submit(self._verdicts(job))
        self._under_way.add(future)
        future.add_done_callback(self._ended)
        return future

    def idles_behind(self, first: Future[list[Verdict]], ahead: int) -> bool:
        """Wait for `first`; but return True as soon as slots would stand idle without more jobs."""
        while ahead < _MOST_AHEAD * self.concurrency:
            self._one_ended.clear()
            if first.done():
                break
            if len(self._under_way) < _BUSY * self.concurrency:
                return True
            self._one_ended.wait(LONGEST_WAIT)
        return False

    def evaluate(self, job: Job) -> list[Verdict]:
        """Raises `StopRun`, or `Raised` where users' code skipped the case."""
        return self._awaited(job, self._verdicts(job))

    def grade_output(self, job: Job, case: Case, output: Any) -> Verdict:
        """Grade what the caller got from the agent, as the job's next trial."""
        trial = self._new_trial(job, case, len(job.trials))
        return self._awaited(job, self._verdict(job, trial, self.to_run(output)))

    def stream(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, list[Verdict]]]:
        """Results in the order of `jobs`, with a bounded number of them in memory."""
        started: deque[tuple[Job, Future[list[Verdict]]]] = deque()
        for job in jobs:
            if not started and not job.suite.waits:
                yield job, self.evaluate(job)
                continue
            started.append((job, self.start(job)))
            while started and (len(started) >= self.window or started[0][1].done()):
                if self.idles_behind(started[0][1], len(started)):
                    break
                done, future = started.popleft()
                yield done, result_of(future)
        yield from ((job, result_of(future)) for job, future in started)

    def drain(self, patience: float) -> None:
        """Cancel all work, and give calls that are under way `patience` seconds to end."""
        self._loop.cancel_all(patience)
        self._user_code.drain(patience)

    def reconnect(self) -> None:
        """Drop all work, and give judges that stopped the run another chance."""
        self.drain(patience=0.5)
        wait([self.submit(self.judges.disconnect())], timeout=1)

    def close(self) -> None:
        self.drain(patience=0.5)
        if self._loop.is_running:
            wait([self.submit(self.judges.disconnect())], timeout=1)
        self._user_code.close()
        self._loop.close()
        if self.cache:
            self.cache.close()

    def _awaited(self, job: Job, work: Coroutine[Any, Any, T]) -> T:
        return result_of(self.submit(work)) if job.suite.waits else run_without_loop(work)

    def _ended(self, future: Future[list[Verdict]]) -> None:
        self._under_way.discard(future)
        self._one_ended.set()

    def _new_trial(self, job: Job, row: Case, number: int) -> Trial:
        trial = Trial(
            job.suite.name,
            row,
            number,
            user_code=self._user_code if job.suite.waits else self._direct_code,
            to_run=self.to_run,
            judge=job.judge,
            judge_slots=self.judges.slots,
            logs=[] if job.holds_logs else None,
        )
        job.trials.append(trial)
        return trial

    async def _verdicts(self, job: Job) -> list[Verdict]:
        rows = enumerate(job.suite.trials(job.case))
        works = [self._verdict(job, self._new_trial(job, row, number)) for number, row in rows]
        results = await settled(works, together=job.suite.waits and not job.serial)
        graded = [result for result in results if isinstance(result, Verdict)]
        # A skip or a stop in one trial must not hide a hard failure in another.
        return graded if any(verdict.hard for verdict in graded) else unwrapped(results)

    async def _verdict(self, job: Job, trial: Trial, run: Run | None = None) -> Verdict:
        with entered(Context(trial)):
            try:
                run = run or await self._run(job, trial)
            except Raised as raised:
                if raised.is_signal:
                    raise
                trial.raised = raised.original
                return Verdict.broken(Fault("agent", raised.message, raised.traceback))
            except SimulatedUserError as error:
                return Verdict.broken(Fault.of("judge", error))
            except (CallError, UsageError) as error:
                return Verdict.broken(Fault.of("agent", error))
            if trial.case.input is None:
                trial.case = replace(trial.case, input=run.input)
            return await grade(trial, run, job.suite.rules, job.suite.grader)

    async def _run(self, job: Job, trial: Trial) -> Run:
        """The agent's run: from the row, the recording, the cache if asked for, or a call."""
        settings, case = self.settings, trial.case
        if (answer := job.suite.grader.stored_answer(case)) is not None:
            return self.to_run(answer)
        if job.suite.recorded and case.run:
            return case.run
        if not (self.recording or settings.record or settings.cache_agent):
            return await self._call_agent(job, trial)
        asked = (case.input, case.get("turns"), case.get("user"))
        key = digest(job.suite.name, case.id, asked, trial.number, length=32)
        cache = self.cache if settings.cache_agent else None
        cache_key = digest(key, settings.agent_version, length=32)
        if self.recording and key not in self.recording.entries:
            raise CallError("the recording has no run of this case and trial; record it again")
        if self.recording:
            run = load(Run, self.recording.entries[key], "the recording")
        elif cache and (text := cache.get(cache_key)):
            run = load(Run, json.loads(text), "the cache")
        else:
            run = await self._call_agent(job, trial)
            if cache:
                cache.put(cache_key, f"agent {settings.agent_version}", safe_json(run))
        if settings.record:
            trial.recording[key] = plain(run)
        return run

    async def _call_agent(self, job: Job, trial: Trial) -> Run:
        assert job.agent
        async with self._agent_slots:
            self.meter.check(Usage())
            self.meter.charge(Usage(agent_calls=1))
            run = await job.agent.run(trial)
        if sum(len(step.content) for step in run.steps) > MAX_RUN_CHARACTERS:
            raise CallError(f"its run has over {MAX_RUN_CHARACTERS:,} characters, the most allowed")
        self.meter.charge(Usage(agent_tokens=run.tokens or 0))
        return run
