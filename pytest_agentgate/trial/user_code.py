"""Runs users' code beside the engine, so that it can neither block nor outlive the run."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any, TypeVar

from pytest_agentgate.common import clock
from pytest_agentgate.common.concurrency import BackgroundLoop, DaemonExecutor
from pytest_agentgate.common.errors import CallError
from pytest_agentgate.trial.own_thread import Loop, OwnThread, Place
from pytest_agentgate.trial.raised import Raised, call_here

T = TypeVar("T")
# A loop that is held up for longer than this has stalled.
_STALL_SECONDS = 0.05


class Deadline:
    """The time that one call may take. Passing it is a `CallError`."""

    def __init__(self, seconds: float | None, set_by: str = "`agent_timeout`") -> None:
        self._seconds, self._set_by = seconds, set_by
        self._timer: asyncio.Timeout | None = None

    async def __aenter__(self) -> None:
        self._timer = await asyncio.timeout(self._seconds).__aenter__()

    async def __aexit__(self, *error: Any) -> None:
        timer, self._timer = self._timer, None
        assert timer
        try:
            await timer.__aexit__(*error)
        except TimeoutError:
            raise CallError(
                f"no answer within {self._seconds:g} s; {self._set_by} sets this deadline"
            ) from None

    def pause(self) -> bool:
        """Stop the clock, and say whether that was in time."""
        if self._timer is None or self._timer.expired():
            return False
        self._timer.reschedule(None)
        return True

    def restart(self) -> None:
        if self.pause() and self._timer and self._seconds is not None:
            self._timer.reschedule(asyncio.get_running_loop().time() + self._seconds)


class _Overdue(BaseException):
    """Raised into a call that blocks the test's thread past its deadline."""


@dataclass(slots=True)
class _Handover:
    """One call's way to another thread or loop, and back. The times are the clock's."""

    sent: float
    began: float | None = None
    ended: float | None = None
    overdue: bool = False


class Workers:
    """The threads and the loop on which one process runs users' code."""

    def __init__(self) -> None:
        self.threads = DaemonExecutor()
        self.loop = BackgroundLoop("agentgate-agents")
        self.own_thread = OwnThread(_end_overdue_call)
        # Each is done once its call has really ended, which cancelling alone does not mean.
        self.running: set[Future[Any]] = set()

    def track(self, ended: Future[T]) -> Future[T]:
        self.running.add(ended)
        ended.add_done_callback(self._untrack)
        return ended

    def drain(self, patience: float, loop: Loop | None = None) -> None:
        """Wait for cancelled calls to end: a thread cannot be stopped, only outwaited."""
        until = clock.monotonic() + patience
        self.own_thread.wait(lambda: not self.running or clock.monotonic() > until, loop)
        self.running.clear()

    def close(self) -> None:
        self.loop.cancel_all(patience=0.5)
        self.loop.close()

    def _untrack(self, ended: Future[Any]) -> None:
        self.running.discard(ended)
        if not self.running:
            self.own_thread.wake()


class UserCode:
    """Calls one trial's functions on a thread, and awaits what they return on a loop.

    Neither is the engine's own, which thus keeps its deadlines even when an `async def` blocks.
    """

    def __init__(self, workers: Workers, place: Place, timeout: float | None) -> None:
        self._workers, self._place, self._timeout = workers, place, timeout
        self._queued = 0.0
        # Seconds for which other cases may have kept this trial's loop from running it.
        self.stalled = 0.0

    def clock(self) -> float:
        """For measuring latency. It stands still while a call waits for its thread or loop."""
        return clock.monotonic() - self._queued

    def deadline(self) -> Deadline:
        limit = self._place.time_limit
        if limit is not None and (self._timeout is None or limit < self._timeout):
            return Deadline(limit, "pytest-timeout")
        return Deadline(self._timeout)

    async def call(
        self, function: Callable[..., Any], *args: Any, deadline: Deadline | None = None
    ) -> Any:
        workers = self._workers
        ended: Future[Any] | None = None
        handover = _Handover(clock.monotonic())
        try:
            async with deadline or self.deadline():
                if inspect.iscoroutinefunction(function):
                    value = call_here(function, *args)
                else:
                    thread = workers.own_thread if self._place.own_thread else workers.threads
                    work = partial(self._called, handover, function, args)
                    ended = workers.track(thread.submit(work))
                    value = await self._result(ended, handover)
                if inspect.isawaitable(value):
                    handover, ended = _Handover(clock.monotonic()), workers.track(Future())
                    value = await self._result(self._on_loop(value, handover, ended), handover)
                return value
        except CallError:
            workers.running.discard(ended)
            handover.overdue = True
            workers.own_thread.interrupt()
            raise

    def block_on(self, future: Future[T]) -> T:
        """Wait for `future` inside a call. The test's own thread goes on running other calls."""
        if self._place.own_thread:
            future.add_done_callback(self._workers.own_thread.wake)
            self._workers.own_thread.wait(future.done, self._place.loop)
        return future.result()

    async def _result(self, future: Future[T], handover: _Handover) -> T:
        value = await asyncio.wrap_future(future)
        if handover.ended is not None:
            self._queued += clock.monotonic() - handover.ended
        return value

    def _begin(self, handover: _Handover) -> None:
        handover.began = clock.monotonic()
        self._queued += handover.began - handover.sent

    def _called(self, handover: _Handover, function: Callable[..., T], args: Any) -> T:
        self._begin(handover)
        try:
            return call_here(function, *args)
        finally:
            handover.ended = clock.monotonic()

    def _on_loop(self, work: Awaitable[T], handover: _Handover, ended: Future[None]) -> Future[T]:
        awaited = self._awaited(handover, work, ended)
        if self._place.loop is None:
            return self._workers.loop.submit(awaited)
        return asyncio.run_coroutine_threadsafe(awaited, self._place.loop)

    async def _awaited(self, handover: _Handover, work: Awaitable[T], ended: Future[None]) -> T:
        self._begin(handover)
        stalls = _StallMeter(lambda: len(self._workers.running) > 1)
        try:
            return await work
        except BaseException as error:
            task = asyncio.current_task()
            is_cancelled = isinstance(error, asyncio.CancelledError) and task and task.cancelling()
            # Ctrl-C comes to whichever task the test's thread is running.
            if is_cancelled or (isinstance(error, KeyboardInterrupt) and self._place.loop):
                raise
            raise Raised(error) from None
        finally:
            handover.ended = clock.monotonic()
            self.stalled += stalls.stop()
            ended.set_result(None)


class DirectCode(UserCode):
    """Calls at once, on the caller's thread, for suites in which nothing waits."""

    async def call(
        self, function: Callable[..., Any], *args: Any, deadline: Deadline | None = None
    ) -> Any:
        return call_here(function, *args)


class _StallMeter:
    """Adds up how late a timer on the running loop fires while other calls share that loop."""

    def __init__(self, is_shared: Callable[[], bool]) -> None:
        self._is_shared, self._was_shared = is_shared, is_shared()
        self._loop = asyncio.get_running_loop()
        self._total = 0.0
        self._has_ticked = False
        self._due = clock.monotonic()
        self._timer: asyncio.Handle = self._loop.call_soon(self._tick)

    def stop(self) -> float:
        # A call that never gave way to the loop has waited for nobody.
        if self._has_ticked:
            self._tick()
        self._timer.cancel()
        return self._total

    def _tick(self) -> None:
        now, is_shared = clock.monotonic(), self._is_shared()
        if now - self._due > _STALL_SECONDS and (is_shared or self._was_shared):
            self._total += now - self._due
        self._has_ticked, self._was_shared, self._due = True, is_shared, now + _STALL_SECONDS
        self._timer.cancel()
        self._timer = self._loop.call_later(_STALL_SECONDS, self._tick)


def _end_overdue_call(number: int, frame: FrameType | None) -> None:
    """A signal's handler. It raises only into an overdue call, never into pytest or asyncio."""
    calls = (UserCode._called.__code__, UserCode._awaited.__code__)
    while frame and frame.f_code not in calls:
        frame = frame.f_back
    if frame and (handover := frame.f_locals["handover"]).overdue and handover.ended is None:
        raise _Overdue
