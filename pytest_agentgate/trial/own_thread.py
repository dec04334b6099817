"""Lets the test's own thread run users' code while it waits for a result."""

import asyncio
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from types import FrameType
from typing import TypeVar

from pytest_agentgate.common.concurrency import LONGEST_WAIT, prepared_call
from pytest_agentgate.trial.raised import Raised

T = TypeVar("T")
Loop = asyncio.AbstractEventLoop
# No program relies on this signal, and it is ignored by default. Windows has none like it.
_INTERRUPT = getattr(signal, "SIGURG", None)


class OwnThread:
    """Other threads hand it calls and wake it. It runs them only inside `wait`."""

    def __init__(self, on_interrupt: Callable[[int, FrameType | None], None]) -> None:
        self._on_interrupt = on_interrupt
        self._waiting: deque[tuple[Future[object], Callable[[], None]]] = deque()
        self._woken = threading.Event()
        # While it waits on a loop: the future that ends the wait.
        self._sleeper: asyncio.Future[None] | None = None
        self._interruptible = False

    def submit(self, function: Callable[[], T]) -> Future[T]:
        future, work = prepared_call(function)
        self._waiting.append((future, work))  # type: ignore[arg-type]
        self.wake()
        return future

    def wake(self, *ignored: object) -> None:
        self._woken.set()
        if sleeper := self._sleeper:
            # The loop may have been closed meanwhile.
            with suppress(RuntimeError):
                sleeper.get_loop().call_soon_threadsafe(_end_sleep, sleeper)

    def interrupt(self) -> None:
        """Have `on_interrupt` called on the thread, even if a call blocks it."""
        if self._interruptible and _INTERRUPT and (ident := threading.main_thread().ident):
            signal.pthread_kill(ident, _INTERRUPT)

    def wait(self, is_done: Callable[[], bool], loop: Loop | None = None) -> None:
        """Run calls, and `loop`, until `is_done`, which is asked after each `wake`."""
        if self._step(is_done):
            return
        with self._allowing_interrupts():
            while not self._step(is_done, run_calls=True):
                if loop is None or loop.is_running():
                    self._woken.wait(LONGEST_WAIT)
                else:
                    loop.run_until_complete(self._sleep(loop))

    async def wait_on_running_loop(self, is_done: Callable[[], bool]) -> None:
        with self._allowing_interrupts():
            while not self._step(is_done, run_calls=True):
                await self._sleep(asyncio.get_running_loop())

    def _step(self, is_done: Callable[[], bool], *, run_calls: bool = False) -> bool:
        self._woken.clear()
        if run_calls and self._waiting:
            future, work = self._waiting.popleft()
            work()
            error = None if future.cancelled() else future.exception()
            if isinstance(error, Raised) and isinstance(error.original, KeyboardInterrupt):
                raise error.original
            self._woken.set()
        return is_done()

    def _sleep(self, loop: Loop) -> asyncio.Future[None]:
        sleeper = self._sleeper = loop.create_future()
        timer = loop.call_later(LONGEST_WAIT, _end_sleep, sleeper)
        if self._woken.is_set():
            loop.call_soon(_end_sleep, sleeper)
        sleeper.add_done_callback(lambda _: timer.cancel())
        return sleeper

    @contextmanager
    def _allowing_interrupts(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        if self._interruptible or not (_INTERRUPT and is_main):
            yield
            return
        before = signal.signal(_INTERRUPT, self._on_interrupt)
        self._interruptible = True
        try:
            yield
        finally:
            self._interruptible, self._sleeper = False, None
            signal.signal(_INTERRUPT, before or signal.SIG_DFL)


def _end_sleep(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)


@dataclass(frozen=True, slots=True)
class Place:
    """Where a case's code runs. By default, on threads and a loop that the gate keeps."""

    # Whether sync code runs on the test's own thread.
    own_thread: bool = False
    # A loop for async code, which the test's thread runs while it waits.
    loop: Loop | None = None
    # pytest-timeout's limit in seconds, for calls that its own timer does not reach.
    time_limit: float | None = None
