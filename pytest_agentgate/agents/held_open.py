"""Keeps a user's context manager open while the function that it yields is called."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from typing import Any

from pytest_agentgate.common.errors import CallError
from pytest_agentgate.trial.current import current_trial
from pytest_agentgate.trial.raised import Raised
from pytest_agentgate.trial.user_code import UserCode

_END: Any = object()


class _Line:
    """Carries inputs to the user's code and answers back, strictly in turns."""

    def __init__(self) -> None:
        self.answer, self._input = _uncancellable(), _uncancellable()

    def reply(self, answer: Any) -> Future[Any]:
        """Hand over an answer, and get the next input to wait for."""
        awaited = self._input
        self.answer.set_result(answer)
        return awaited

    def send(self, input: Any) -> None:
        awaited, self.answer, self._input = self._input, _uncancellable(), _uncancellable()
        awaited.set_result(input)

    def hang_up(self) -> None:
        if not self._input.done():
            self._input.set_result(_END)


def _uncancellable() -> Future[Any]:
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


@asynccontextmanager
async def held_open(
    open: Callable[[], Any], user_code: UserCode
) -> AsyncIterator[Callable[[Any], Awaitable[Any]]]:
    """The set-up, each call and the clean-up get a deadline each."""
    line, deadline = _Line(), user_code.deadline()
    serving = asyncio.create_task(user_code.call(_serve, open, line, user_code, deadline=deadline))

    async def answered() -> Any:
        answer = asyncio.wrap_future(line.answer)
        try:
            await asyncio.wait([answer, serving], return_when=asyncio.FIRST_COMPLETED)
        finally:
            answer.cancel()
        if not answer.cancelled() and deadline.pause():
            return answer.result()
        await serving
        raise CallError("per_case's context swallowed the agent's exception; let it through")

    async def call(input: Any) -> Any:
        deadline.restart()
        line.send(input)
        return await answered()

    try:
        await answered()
        try:
            yield call
        except Exception:
            # The clean-up must end before the trial does; the first fault is the one to report.
            deadline.restart()
            line.hang_up()
            await asyncio.wait([serving])
            raise
        deadline.restart()
        line.hang_up()
        try:
            await serving
        except Raised as raised:
            # An assert after the `yield` checks what the agent left behind.
            if not (raised.is_failure and (trial := current_trial())):
                raise
            trial.cleanup_failure = raised.original
    finally:
        line.hang_up()
        if not serving.cancel() and not serving.cancelled():
            # Marks a second fault as seen, which asyncio would otherwise log.
            serving.exception()


def _serve(open: Callable[[], Any], line: _Line, user_code: UserCode) -> Any:
    """A sync set-up, calls and clean-up share one thread, as a database connection needs."""
    manager = open()
    if isinstance(manager, AbstractAsyncContextManager):
        return _serve_async(manager, line)
    with ExitStack() as stack:
        function, answer = stack.enter_context(manager), None
        while (input := user_code.block_on(line.reply(answer))) is not _END:
            if inspect.isawaitable(answer := function(input)):
                return _serve_async(_entered(stack.pop_all(), function), line, answer)
    return None


@asynccontextmanager
async def _entered(stack: ExitStack, function: Any) -> AsyncIterator[Any]:
    with stack:
        yield function


async def _serve_async(manager: Any, line: _Line, answer: Any = None) -> None:
    async with manager as function:
        while True:
            answer = await answer if inspect.isawaitable(answer) else answer
            if (input := await asyncio.wrap_future(line.reply(answer))) is _END:
                return
            answer = function(input)
