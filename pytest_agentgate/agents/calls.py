"""Runs users' code beside the engine, so that it can neither block nor outlive the run."""

import asyncio
import contextlib
import contextvars
import inspect
import threading
import traceback
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

from pytest_agentgate.common.errors import CallError

T = TypeVar("T")
_PACKAGE = str(Path(__file__).parent.parent)
# How pytest and unittest steer a test. They are carried to the item, not reported as faults.
_SIGNALS = {"Skipped", "SkipTest", "XFailed", "Exit", "KeyboardInterrupt"}


class Raised(Exception):
    """Wraps whatever users' code raised, since an event loop does not survive a `SystemExit`."""

    def __init__(self, original: BaseException) -> None:
        super().__init__(original)
        self.original = original

    @property
    def is_signal(self) -> bool:
        return type(self.original).__name__ in _SIGNALS

    @property
    def message(self) -> str:
        return f"{type(self.original).__name__}: {self.original}"

    @property
    def traceback(self) -> str:
        """The user's own frames."""
        report = traceback.TracebackException.from_exception(self.original)
        report.stack[:] = [f for f in report.stack if not f.filename.startswith(_PACKAGE)]
        return "".join(report.format()) if report.stack else ""


class DaemonExecutor(ThreadPoolExecutor):
    """A daemon thread per job: there is no cap at 32, and a hung job lets the process exit."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        context = contextvars.copy_context()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(context.run(fn, *args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=work, name="agentgate-call", daemon=True).start()
        return future


class BackgroundLoop:
    """An event loop on a daemon thread, started on first use."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loop: asyncio.AbstractEventLoop | None = None

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            self._loop.set_default_executor(DaemonExecutor())
            threading.Thread(target=_serve, args=[self._loop], name=self._name, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    def cancel_all(self, patience: float) -> None:
        """Cancel every task, and wait up to `patience` seconds for their clean-up."""
        if self._loop is not None:
            wait([self.submit(_cancel_others(patience))], patience)

    def close(self) -> None:
        if self._loop is not None:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._loop = None


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.closing(loop):
        loop.run_forever()


async def _cancel_others(patience: float) -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        if not task.cancelling():
            task.cancel()
    if others:
        await asyncio.wait(others, timeout=patience)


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
            raise CallError(
                f"no answer within {self._seconds:g} s; --gate-agent-timeout sets this deadline"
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


def call_here(function: Callable[..., T], *args: Any) -> T:
    try:
        return function(*args)
    except BaseException as error:
        raise Raised(error) from None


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
