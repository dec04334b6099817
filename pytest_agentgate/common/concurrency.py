"""Threads and event loops that never keep the process from exiting."""

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from pytest_agentgate.common import clock

T = TypeVar("T")
# Seconds. On Windows a longer wait does not see Ctrl-C.
LONGEST_WAIT = 0.5


def prepared_call(function: Callable[[], T]) -> tuple[Future[T], Callable[[], None]]:
    """A future, and the work that settles it, which runs in the present context on any thread."""
    future: Future[T] = Future()
    context = contextvars.copy_context()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(function))
            except BaseException as error:
                future.set_exception(error)

    return future, work


class DaemonExecutor(ThreadPoolExecutor):
    """A daemon thread per job: there is no cap at 32, and a hung job lets the process exit."""

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future, work = prepared_call(functools.partial(fn, *args, **kwargs))
        threading.Thread(target=work, name="agentgate-call", daemon=True).start()
        return future


def new_loop() -> asyncio.AbstractEventLoop:
    """Its timers go on when a test freezes the clock."""
    loop = asyncio.new_event_loop()
    # Another loop, such as uvloop's, has a clock of its own.
    if isinstance(loop, asyncio.BaseEventLoop):
        loop.time = clock.monotonic  # type: ignore[method-assign]
    return loop


class BackgroundLoop:
    """An event loop on a daemon thread, started on first use."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None

    @property
    def is_running(self) -> bool:
        return self._thread is not None

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        loop = self._made()
        if self._thread is None:
            self._thread = threading.Thread(target=loop.run_forever, name=self._name, daemon=True)
            self._thread.start()
        return asyncio.run_coroutine_threadsafe(work, loop)

    def lend(self) -> asyncio.AbstractEventLoop:
        """Stop the thread, so that the caller can run the same loop until the next `submit`."""
        if self._thread and self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join(LONGEST_WAIT)
            if self._thread.is_alive():
                # Something blocks it, perhaps for ever, so it is left behind.
                self._loop = None
            self._thread = None
        return self._made()

    def cancel_all(self, patience: float) -> None:
        """Cancel every task, and wait up to `patience` seconds for their clean-up."""
        if self._loop is not None:
            wait([self.submit(_cancel_others(patience))], patience)

    def close(self) -> None:
        if self._loop is not None:
            self.lend().close()
            self._loop = None

    def _made(self) -> asyncio.AbstractEventLoop:
        if self._loop is None:
            self._loop = new_loop()
            self._loop.set_default_executor(DaemonExecutor())
        return self._loop


async def _cancel_others(patience: float) -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        if not task.cancelling():
            task.cancel()
    if others:
        await asyncio.wait(others, timeout=patience)


async def settled(works: Sequence[Awaitable[T]], *, together: bool) -> list[T | Exception]:
    """Each result or exception. One failure never leaves the others running unwatched."""

    async def caught(work: Awaitable[T]) -> T | Exception:
        try:
            return await work
        except Exception as error:
            return error

    if together and len(works) > 1:
        return await asyncio.gather(*map(caught, works))
    return [await caught(work) for work in works]


def unwrapped(results: Sequence[T | Exception]) -> list[T]:
    for result in results:
        if isinstance(result, Exception):
            raise result
    return [result for result in results if not isinstance(result, Exception)]


def result_of(future: Future[T]) -> T:
    """Wait for `future`, and cancel it if the wait is interrupted."""
    try:
        while not future.done():
            with contextlib.suppress(TimeoutError):
                future.exception(timeout=LONGEST_WAIT)
        return future.result()
    finally:
        future.cancel()


def run_without_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never really waits. An event loop would cost more than the work.

    Sending None starts a coroutine, and one that reaches its end raises StopIteration.
    """
    try:
        work.send(None)
    except StopIteration as finished:
        result: T = finished.value
        return result
    raise AssertionError("a coroutine waited where there is no event loop")
