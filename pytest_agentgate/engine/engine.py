"""Evaluates cases, many at a time, for pytest and the command line alike."""

import asyncio
import contextlib
import json
import threading
from collections import deque
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pytest_agentgate.agents.base import Agent, AgentServices
from pytest_agentgate.agents.calls import BackgroundLoop, Raised, UserCode, call_here
from pytest_agentgate.common.errors import CallError, SimulatedUserError, UsageError
from pytest_agentgate.common.jsonio import digest, plain
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import load
from pytest_agentgate.grading.grading import Grading, settled, unwrapped
from pytest_agentgate.inputs.limits import MAX_RUN_CHARACTERS
from pytest_agentgate.inputs.runs import to_run
from pytest_agentgate.judge.cache import ReplyCache
from pytest_agentgate.judge.client import JudgeClient
from pytest_agentgate.judge.config import Judge
from pytest_agentgate.judge.spending import Meter, Tab, current_tab
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.record import Usage
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Fault, Verdict
from pytest_agentgate.store.tape import Tape, load_tape
from pytest_agentgate.suite.suite import Extensions, Suite

T = TypeVar("T")
# In multiples of the concurrency: the cases that are started ahead; the fewest under way that keep
# the agent's and the judge's slots full; and the most that may pile up behind a slow one.
_WINDOW, _BUSY, _MOST_AHEAD = 4, 2, 32
# On Windows a long wait does not see Ctrl-C.
_SPELL = 0.5


@dataclass(slots=True)
class Job:
    """All trials of one case."""

    suite: Suite
    case: Case
    agent: Agent | None = None
    judge: JudgeClient | None = None
    # One trial at a time, for an agent that a function-scoped fixture holds.
    serial: bool = False
    tab: Tab = field(default_factory=Tab)
    # Grade this run alone, as the trial of this number.
    given: tuple[int, Run] | None = None
    # The agent's own exception, for a debugger.
    raised: BaseException | None = None


class Engine:
    """`lane` of `lanes` processes share the concurrency and the budget that the settings give."""

    def __init__(
        self,
        settings: Settings,
        extensions: Extensions | None = None,
        *,
        lane: int = 0,
        lanes: int = 1,
        tape: Tape | None = None,
        deadlines: bool = True,
    ) -> None:
        self.settings = settings
        self.meter = Meter(settings, lane, lanes)
        self.cache = None if settings.no_cache else ReplyCache(settings)
        self.tape = tape or (load_tape(settings.tape) if settings.tape else None)
        agents, self._judge_limit = (
            max(1, len(range(lane, limit or settings.concurrency, lanes)))
            for limit in (settings.agent_concurrency, settings.judge_concurrency)
        )
        self.concurrency = max(agents, self._judge_limit)
        self.window = _WINDOW * self.concurrency
        self._extensions = extensions or Extensions()
        self._loop = BackgroundLoop("agentgate-engine")
        self._user_code = UserCode(settings.agent_timeout if deadlines else None)
        self._agent_slots = asyncio.Semaphore(agents)
        self._pair_judge_slots = asyncio.Semaphore(self._judge_limit)
        self._clients: list[JudgeClient] = []
        self._under_way: set[Future[list[Verdict]]] = set()
        self._one_ended = threading.Event()

    def __enter__(self) -> "Engine":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def client(self, judge: Judge) -> JudgeClient:
        """Equal judges share one client, and with it one limit."""
        for client in self._clients:
            if client.judge is judge or client.judge.model_dump() == judge.model_dump():
                return client
        replies = self.tape.entries if self.tape and self.settings.replay else None
        client = JudgeClient(
            judge,
            self.settings,
            self.meter,
            self.cache,
            concurrency=self._judge_limit,
            tape=replies,
        )
        self._clients.append(client)
        return client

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
            self._one_ended.wait(_SPELL)
        return False

    def evaluate(self, job: Job) -> list[Verdict]:
        """Raises `StopRun`, or `Raised` where users' code skipped the case."""
        if job.suite.waits:
            return result_of(self.start(job))
        # Nothing in it waits, so its first step is its last.
        try:
            self._verdicts(job).send(None)
        except StopIteration as finished:
            verdicts: list[Verdict] = finished.value
            return verdicts
        raise AssertionError("grading waited in a suite that has nothing to wait for")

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

    def close(self) -> None:
        self.drain(patience=0.5)
        wait([self.submit(client.close()) for client in self._clients], timeout=1)
        self._user_code.close()
        self._loop.close()
        if self.cache:
            self.cache.close()

    def to_run(self, value: Any) -> Run:
        convert = self._extensions.to_run
        return (convert(value) if convert else None) or to_run(value)

    def _ended(self, future: Future[list[Verdict]]) -> None:
        self._under_way.discard(future)
        self._one_ended.set()

    async def _verdicts(self, job: Job) -> list[Verdict]:
        if job.suite.waits:
            current_tab.set(job.tab)
        rows = [(job.given[0], job.case)] if job.given else enumerate(job.suite.trials(job.case))
        works = [self._trial(job, row, number) for number, row in rows]
        results = await settled(works, together=job.suite.waits and not job.serial)
        graded = [result for result in results if isinstance(result, Verdict)]
        # A skip or a stop in one trial must not hide a hard failure in another.
        return graded if any(verdict.hard for verdict in graded) else unwrapped(results)

    async def _trial(self, job: Job, case: Case, trial: int) -> Verdict:
        suite = job.suite
        call_rule = self._user_code.call if suite.waits else _call_inline
        grading = Grading(suite, case, trial, job.judge, call_rule, self._pick, self.to_run)
        try:
            if job.given:
                run = job.given[1]
            elif suite.mode == "pairwise":
                run = self.to_run(case["chosen"])
            else:
                run = case.run if suite.recorded and case.run else await self._run(job, trial)
        except Raised as raised:
            if raised.is_signal:
                raise
            job.raised = raised.original
            return Verdict.broken(Fault("agent", raised.message, raised.traceback))
        except (CallError, UsageError) as error:
            by_judge = isinstance(error, SimulatedUserError)
            return Verdict.broken(Fault("judge" if by_judge else "agent", str(error)))
        if case.input is None:
            grading.case = replace(case, input=run.input)
        return await grading.verdict(run)

    async def _pick(self, function: Callable[..., Any], *args: Any) -> Any:
        async with self._pair_judge_slots:
            return await self._user_code.call(function, *args)

    async def _run(self, job: Job, trial: int) -> Run:
        """The agent's run: from the recording, from the cache if asked for, or from a call."""
        settings, case = self.settings, job.case
        if not (self.tape or settings.record or settings.cache_agent):
            return await self._call_agent(job, trial)
        asked = (case.input, case.get("turns"), case.get("user"))
        key = digest(job.suite.name, case.id, asked, trial, length=32)
        cache = self.cache if settings.cache_agent else None
        cache_key = digest(key, settings.agent_version, length=32)
        if self.tape and key not in self.tape.entries:
            raise CallError("the recording has no run of this case and trial; record it again")
        if self.tape:
            run = load(Run, self.tape.entries[key], "the recording")
        elif cache and (text := cache.get(cache_key)):
            run = load(Run, json.loads(text), "the cache")
        else:
            run = await self._call_agent(job, trial)
            if cache:
                cache.put(cache_key, f"agent {settings.agent_version}", safe_json(run))
        if settings.record:
            job.tab.tape[key] = plain(run)
        return run

    async def _call_agent(self, job: Job, trial: int) -> Run:
        assert job.agent
        async with self._agent_slots:
            self.meter.check(Usage())
            self.meter.charge(Usage(agent_calls=1))
            services = AgentServices(self._user_code, self.to_run, job.judge, trial)
            run = await job.agent.run(job.case, services)
        if sum(len(step.content) for step in run.steps) > MAX_RUN_CHARACTERS:
            raise CallError(f"its run has over {MAX_RUN_CHARACTERS:,} characters, the most allowed")
        self.meter.charge(Usage(agent_tokens=run.tokens or 0))
        return run


async def _call_inline(function: Callable[..., Any], *args: Any) -> Any:
    return call_here(function, *args)


def result_of(future: Future[T]) -> T:
    try:
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future.exception(timeout=_SPELL)
        return future.result()
    finally:
        future.cancel()
