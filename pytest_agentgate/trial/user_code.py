"""Runs users' code beside the engine, so that it can neither block nor outlive the run."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from pytest_agentgate.common.concurrency import BackgroundLoop, DaemonExecutor
from pytest_agentgate.common.errors import CallError, Outage
from pytest_agentgate.trial.raised import Raised, call_here

T = TypeVar("T")


class Deadline:
    """The time that one call may take. Passing it is a `CallError`."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._timer: asyncio.Timeout | None = None

    async def __aenter__(self) -> None:
        self._timer = await asyncio.timeout(self._seconds).__aenter__()

    async def __aexit__(self, *error: Any) -> None:
        timer, self._timer = self._timer, None
        assert timer
        try:
            await timer.__aexit__(*error)
        except TimeoutError:
            raise Outage(
                f"no answer within {self._seconds:g} s; `agent_timeout` sets this deadline"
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


class UserCode:
    """Calls a function on a thread, and awaits what it returns on a loop kept for users' code.

    The engine's own loop thus keeps its deadlines even when an `async def` blocks.
    """

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._threads = DaemonExecutor()
        self._loop = BackgroundLoop("agentgate-agents")
        # Each is done once its call has really ended, which cancelling alone does not mean.
        self._running: set[Future[Any]] = set()

    def deadline(self) -> Deadline:
        return Deadline(self._timeout)

    async def call(
        self, function: Callable[..., Any], *args: Any, deadline: Deadline | None = None
    ) -> Any:
        ended: Future[Any] | None = None
        try:
            async with deadline or self.deadline():
                if inspect.iscoroutinefunction(function):
                    value = call_here(function, *args)
                else:
                    ended = self._track(self._threads.submit(call_here, function, *args))
                    value = await asyncio.wrap_future(ended)
                if inspect.isawaitable(value):
                    ended = self._track(Future())
                    value = await asyncio.wrap_future(self._loop.submit(_awaited(value, ended)))
                return value
        except CallError:
            self._running.discard(ended)
            raise

    def _track(self, ended: Future[T]) -> Future[T]:
        self._running.add(ended)
        ended.add_done_callback(self._running.discard)
        return ended

    def drain(self, patience: float) -> None:
        """Wait for cancelled calls to end: a thread cannot be stopped, only outwaited."""
        wait(self._running.copy(), patience)
        self._running.clear()

    def close(self) -> None:
        self._loop.cancel_all(patience=0.5)
        self._loop.close()


class DirectCode(UserCode):
    """Calls at once, on the caller's thread, for suites in which nothing waits."""

    async def call(
        self, function: Callable[..., Any], *args: Any, deadline: Deadline | None = None
    ) -> Any:
        return call_here(function, *args)


async def _awaited(work: Awaitable[T], ended: Future[None]) -> T:
    try:
        return await work
    except BaseException as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        raise Raised(error) from None
    finally:
        ended.set_result(None)
