"""One run of one gated item: its trials, its body, and its result."""

import asyncio
import inspect
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cache, partial, wraps
from typing import Any, TypeVar

import pytest

from pytest_agentgate.common.errors import BudgetSpent, CallError, StopRun, UsageError
from pytest_agentgate.engine.engine import failed_by
from pytest_agentgate.engine.job import Job
from pytest_agentgate.engine.session import Session
from pytest_agentgate.grading.body import settle_body
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.verdict import Culprit, Fault, Verdict
from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.body_on_damage import run_body_on_damage
from pytest_agentgate.plugin.collection import GATED
from pytest_agentgate.plugin.deferred import DeferredRun, DeferredVerdict
from pytest_agentgate.plugin.lookahead import LookAhead
from pytest_agentgate.rules.views import Watch
from pytest_agentgate.trial.observing import observing, with_observed
from pytest_agentgate.trial.own_thread import Place
from pytest_agentgate.trial.raised import Raised
from pytest_agentgate.trial.trial import Trial

T = TypeVar("T")
# The fixtures whose values change from trial to trial.
PER_TRIAL = ("case", "run", "verdict")


class _NoRun(BaseException):
    """Ends a test's body, whose trial gave it nothing to look at."""


class Attempt:
    def __init__(
        self, item: pytest.Function, session: Session, lookahead: LookAhead, numbers: range | None
    ) -> None:
        self.item, self.gated = item, item.stash[GATED]
        suite, case = self.gated.suite, self.gated.case
        self.job = Job(suite, case, numbers=numbers)
        self.trials: list[Verdict] = []
        # What the body raised first, so that pytest can show it in its own way.
        self.body_error: BaseException | None = None
        self.stop: StopRun | None = None
        self._session, self._engine, self._lookahead = session, session.engine, lookahead
        self._rows = suite.trials(case)
        numbers = numbers or range(len(self._rows))
        # The trials that are left, in one batch for each set-up of the item's fixtures.
        self.batches = deque([numbers])
        calls_agent = suite.needs_agent or suite.by_hand
        if len(numbers) > 1 and calls_agent and lookahead.scopes.needs(item).per_test:
            self.batches = deque(range(number, number + 1) for number in numbers)
        self._by_number: dict[int, Verdict] = {}
        # Watches what a body does that calls the agent itself.
        self._observed: Trial | None = None
        # What `evaluate` has returned to that body, and what the body has read of each run.
        self._evaluated: list[tuple[Verdict, Watch]] = []

    def resume(self, verdicts: list[Verdict]) -> None:
        """Take trials that an earlier run paid for, so that only the body is left to run."""
        self.trials, self._by_number = list(verdicts), dict(enumerate(verdicts))

    def run(self, call_test: Callable[[], None]) -> None:
        """Grade the trials of the next batch, and run the body once for each."""
        numbers, body = self.batches[0], self.gated.body
        if self.gated.suite.by_hand:
            for number in numbers:
                if not self.stop:
                    self._run_by_hand(call_test, number)
            return
        serial = self._why_serial()
        if not serial and not self._by_number:
            self._grade_together(numbers)
        for number in numbers:
            if self.stop:
                return
            if body.is_empty:
                self.verdict(number)
            else:
                self._run_with_body(call_test, number)

    def verdict(self, number: int, fixture: Callable[[str], Any] | None = None) -> Verdict:
        """The verdict of one trial, which takes place now unless it has already."""
        if number not in self._by_number:
            with self._grading(range(number, number + 1)) as verdicts:
                future = self._start_alone(number, fixture)
                verdicts += self._result(future)
        return self._by_number[number]

    def evaluate(self, output: Any, *, input: Any = None, expected: Any = None) -> Verdict:
        """Grade `output` by the test's markers, as one trial."""
        if inspect.isawaitable(output):
            raise TypeError("evaluate() takes the agent's output; await the call first")
        given = {"input": input, "expected": expected}
        case = replace(self.gated.case, **{k: v for k, v in given.items() if v is not None})
        number = max(self.batches[0].start, len(self._by_number), *(n + 1 for n in self._by_number))
        with self._grading(range(number, number + 1)) as verdicts:
            self._renew_job()
            self.job.case, run = case, self._engine.to_run(output)
            if self._observed:
                run = with_observed(self._observed, run)
                run = self._engine.model_calls.accounted(self._observed, run)
            verdicts.append(self._result(self._engine.start_grading(self.job, case, number, run)))
        verdict = self.trials[-1]
        if verdict.run is None or verdict.decision == "error":
            return verdict
        watch = Watch(verdict.run, own_code=True)
        self._evaluated.append((verdict, watch))
        return replace(verdict, run=watch.run)

    def fault(self, culprit: Culprit, message: str, traceback: str = "") -> None:
        """Something outside the trials broke. A hard failure that is known still stands."""
        if not any(trial.hard for trial in self.trials):
            broken = Verdict.broken(Fault(culprit, message, traceback))
            self.trials = [replace(broken, run=trial.run) for trial in self.trials] or [broken]

    def _why_serial(self) -> str | None:
        suite = self.gated.suite
        serial = self._lookahead.why_serial(self.item) if suite.waits else None
        if serial and suite.plan.cases > 1:
            self._session.note(f"{suite.name} ran one case at a time: {serial}")
        return serial

    def _grade_together(self, numbers: range) -> None:
        with self._grading(numbers) as verdicts:
            started = self._lookahead.result(self.item, partial(compat.argument, self.item))
            self.job = started.job
            verdicts += started.future.result()

    def _renew_job(self, fixture: Callable[[str], Any] | None = None) -> None:
        """The agent may be a new one, from fixtures that were set up again."""
        fixture = fixture or partial(compat.argument, self.item)
        job = self._lookahead.job(self.item, fixture, serial=True)
        self.job = replace(job, trials=self.job.trials)
        if not job.suite.waits:
            return
        if _running_loop():
            # It cannot be run from inside, and no other loop can run on this thread meanwhile.
            self.job.place = Place(own_thread=True)
        elif job.place.loop is None:
            self.job.place = Place(own_thread=True, loop=self._engine.workers.loop.lend())

    def _start_alone(
        self, number: int, fixture: Callable[[str], Any] | None = None, place: Place | None = None
    ) -> Future[list[Verdict]]:
        self._renew_job(fixture)
        self.job.place = place or self.job.place
        return self._engine.start(self.job, range(number, number + 1))

    def _result(self, future: Future[T]) -> T:
        try:
            self._lookahead.wait(future.done, self.job.place)
            return future.result()
        finally:
            future.cancel()

    async def _grade_on_running_loop(self, number: int) -> None:
        with self._grading(range(number, number + 1)) as verdicts:
            future = self._start_alone(number, place=Place(True, asyncio.get_running_loop()))
            try:
                await self._engine.own_thread.wait_on_running_loop(future.done)
                verdicts += future.result()
            finally:
                future.cancel()

    @contextmanager
    def _grading(self, numbers: range) -> Iterator[list[Verdict]]:
        """The caller puts the verdicts in the list. Whatever it raises becomes a result here."""
        verdicts: list[Verdict] = []
        failed = next((trial for trial in self.trials if trial.hard), None)
        try:
            yield verdicts
        except BudgetSpent as stop:
            self.stop = stop
            if not failed:
                self.trials = []
                pytest.skip(str(stop))
        except StopRun as stop:
            self.stop, verdicts = stop, [Verdict.broken(Fault.of("judge", stop))]
        except CallError as error:
            verdicts = [Verdict.broken(Fault.of("agent", error))]
        except UsageError as error:
            verdicts = [Verdict.broken(Fault.of("fixture", error))]
        except Raised as signal:
            # A skip in one trial must not hide a hard failure in another.
            if not failed or isinstance(signal.original, KeyboardInterrupt):
                self.trials = []
                raise signal.original from None
        self.trials += verdicts
        # Where a fault left trials without a verdict, their bodies have nothing to look at.
        absent = Verdict.broken(Fault("test", "the trial did not take place"))
        self._by_number |= dict.fromkeys(numbers, absent) | dict(
            zip(numbers, verdicts, strict=False)
        )

    def _run_with_body(self, call_test: Callable[[], None], number: int) -> None:
        body, item = self.gated.body, self.item
        # An async test's loop exists only inside it. A fixture's loop can be run from here.
        on_tests_loop = body.is_async and not self._lookahead.scopes.loop(item, self.gated.agent)
        is_inside = body.is_decorated or on_tests_loop

        def graded() -> Verdict:
            if (verdict := self.verdict(number)).decision == "error":
                raise _NoRun
            return verdict

        @cache
        def watch() -> Watch:
            """Notes what the body reads, which may be something that the gate could not see."""
            return Watch(graded().run or Run(), own_code=True)

        @cache
        def watched_verdict() -> Verdict:
            return replace(graded(), run=watch().run)

        def with_result(arguments: dict[str, Any]) -> dict[str, Any]:
            if body.patches:
                return arguments
            values = {"run": watch().run, "verdict": watched_verdict()}
            return arguments | {name: values[name] for name in values.keys() & arguments.keys()}

        @wraps(body.function)
        def stand_in(*args: Any, **kwargs: Any) -> None:
            _refuse_value(body.function(*args, **with_result(kwargs)))
            graded()

        @wraps(body.function)
        async def async_stand_in(*args: Any, **kwargs: Any) -> None:
            if number not in self._by_number and not body.patches:
                await self._grade_on_running_loop(number)
            _refuse_value(await body.function(*args, **with_result(kwargs)))
            if number not in self._by_number:
                await self._grade_on_running_loop(number)

        if not (body.is_reachable and (is_inside or body.patches)):
            self.verdict(number)
        if (known := self._by_number.get(number)) and known.decision == "error":
            return
        self._lookahead.wait_for_quiet()
        row = self._rows[number] if number < len(self._rows) else self.gated.case
        run = watch().run if known else DeferredRun(lambda: watch().run)
        shown = watched_verdict() if known else DeferredVerdict(watched_verdict)
        compat.supply_arguments(item, case=row, run=run, verdict=shown)
        with body.replaced(item, async_stand_in if body.is_async else stand_in):
            error = self._call(call_test)
        verdict = self._verdict_or(number, "its decorator never called its body")
        is_blind = verdict.decision != "error" and settle_body(verdict, watch(), error)
        if error and not is_blind:
            self.blame_body(verdict, error)
        run_body_on_damage(item, self.job, number, verdict)

    def _run_by_hand(self, call_test: Callable[[], None], number: int) -> None:
        body, before = self.gated.body, len(self.trials)
        self.job.alone = True
        trial = self._observed = self._engine.new_trial(self.job, self.gated.case, number)

        @wraps(body.function)
        def stand_in(*args: Any, **kwargs: Any) -> None:
            with observing(trial):
                _refuse_value(body.function(*args, **kwargs))

        @wraps(body.function)
        async def async_stand_in(*args: Any, **kwargs: Any) -> None:
            with observing(trial):
                _refuse_value(await body.function(*args, **kwargs))

        row = self._rows[number] if number < len(self._rows) else self.gated.case
        compat.supply_arguments(self.item, case=row)
        # A decorator that hides the body from us is watched from outside.
        outside = nullcontext() if body.is_reachable else observing(trial)
        with body.replaced(self.item, async_stand_in if body.is_async else stand_in), outside:
            error = self._call(call_test)
        if len(self.trials) == before:
            self.trials.append(Verdict.broken(Fault("test", "its body never called evaluate()")))
        evaluated, self._evaluated = self._evaluated, []
        blind = [settle_body(verdict, watch, error) for verdict, watch in evaluated]
        if error and not any(blind):
            self.blame_body(self.trials[-1], error)

    def _verdict_or(self, number: int, problem: str) -> Verdict:
        if number not in self._by_number:
            self._by_number[number] = Verdict.broken(Fault("test", problem))
            self.trials.append(self._by_number[number])
        return self._by_number[number]

    def _call(self, call_test: Callable[[], None]) -> BaseException | None:
        """What the body raised, unless that steers the test."""
        try:
            call_test()
        except _NoRun:
            pass
        except (KeyboardInterrupt, pytest.exit.Exception, pytest.xfail.Exception):
            raise
        except BaseException as error:
            if not Raised(error).is_signal:
                return error
            # A skip comes too late to hide a trial that did not pass.
            if all(verdict.passed for verdict in self.trials):
                self.trials = []
                raise
        return None

    def blame_body(self, verdict: Verdict, error: BaseException) -> None:
        self.body_error = self.body_error or error
        raised = Raised(error)
        if raised.is_failure:
            failed_by(verdict, "the test's body", error)
        elif not verdict.hard:
            verdict.error = Fault("test", raised.message)
            verdict.decision, verdict.summary = "error", f"test error: {raised.message}"
            verdict.final_score = verdict.raw_weighted_score = None


def _refuse_value(returned: object) -> None:
    """pytest only warns of it, so `return run.text == "yes"` would check nothing."""
    if returned is not None:
        raise TypeError(f"the test's body returned a {type(returned).__name__}; use `assert`")


def _running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
