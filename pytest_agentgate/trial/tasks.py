"""The asyncio tasks that an agent starts. One that it never awaits may still call a tool."""

import asyncio
from typing import Any

from pytest_agentgate.common.clock import monotonic
from pytest_agentgate.trial.raised import LIBRARIES

_SECONDS_BETWEEN_LOOKS = 0.005


class Tasks:
    def __init__(self) -> None:
        self._pending: set[asyncio.Task[Any]] = set()

    def add(self, task: asyncio.Task[Any]) -> None:
        self._pending.add(task)
        task.add_done_callback(self._pending.discard)

    def clear(self) -> None:
        self._pending.clear()

    async def outlasting(self, seconds: float) -> list[str]:
        """Wait for them, and name those of the user's own code that are still running.

        A library's task that goes on, such as a connection's reader, is not the agent's work.
        """
        until = monotonic() + seconds
        # They run on other threads' loops, and may start further tasks.
        while (running := self._running()) and monotonic() < until:  # noqa: ASYNC110
            await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        codes = [getattr(task.get_coro(), "cr_code", None) for task in running]
        return sorted(
            {code.co_name for code in codes if code and not code.co_filename.startswith(LIBRARIES)}
        )

    def _running(self) -> list[asyncio.Task[Any]]:
        tasks = self._pending.copy()
        return [task for task in tasks if not task.done() and not task.get_loop().is_closed()]
