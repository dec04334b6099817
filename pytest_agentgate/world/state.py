"""Takes the state that a `per_case` context exposes, just before its clean-up."""

import copy
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from typing import Any

from pytest_agentgate.common.errors import UsageError

Keep = Callable[[Any], None]
# Entered while the state is read, since what that calls is not the agent's doing.
Unobserved = Callable[[], AbstractContextManager[None]]


def exposing(manager: Any, keep: Keep, unobserved: Unobserved) -> Any:
    """A manager that yields the callable alone, where `manager` may yield `callable, state`."""
    is_async = isinstance(manager, AbstractAsyncContextManager)
    return (_exposing_async if is_async else _exposing)(manager, keep, unobserved)


@contextmanager
def _exposing(manager: Any, keep: Keep, unobserved: Unobserved) -> Iterator[Any]:
    def take() -> None:
        with unobserved():
            keep(snapshot(source() if _is_reader(source) else source))

    with manager as yielded:
        function, source = _split(yielded)
        try:
            yield function
        except Exception:
            # The agent's own exception is the one to report.
            with suppress(Exception):
                take()
            raise
        take()


@asynccontextmanager
async def _exposing_async(manager: Any, keep: Keep, unobserved: Unobserved) -> AsyncIterator[Any]:
    async def take() -> None:
        with unobserved():
            state = source() if _is_reader(source) else source
            keep(snapshot(await state if inspect.isawaitable(state) else state))

    async with manager as yielded:
        function, source = _split(yielded)
        try:
            yield function
        except Exception:
            with suppress(Exception):
                await take()
            raise
        await take()


def _split(yielded: Any) -> tuple[Any, Any]:
    if not isinstance(yielded, tuple):
        return yielded, None
    if len(yielded) != 2 or not callable(yielded[0]):
        raise UsageError(
            "per_case yields the agent's callable, or that and its state: `yield f, db`"
        )
    return yielded[0], yielded[1]


def _is_reader(source: Any) -> bool:
    return callable(source) and not _is_sqlite(source)


def _is_sqlite(value: Any) -> bool:
    sqlite3 = sys.modules.get("sqlite3")
    return sqlite3 is not None and isinstance(value, sqlite3.Connection)


def snapshot(state: Any) -> Any:
    """A copy that the clean-up cannot touch."""
    if _is_sqlite(state):
        return _tables(state)
    if inspect.iscoroutine(state):
        state.close()
        raise UsageError("the state's function is async, so per_case's function must be too")
    if type(state) is dict:
        return {key: snapshot(value) for key, value in state.items()}
    try:
        return copy.deepcopy(state)
    except (TypeError, copy.Error) as error:
        raise UsageError(
            f"the state that per_case yields cannot be copied ({error}); "
            "yield a function that reads it into plain data"
        ) from None


def _tables(connection: Any) -> dict[str, list[dict[str, Any]]]:
    cursor = connection.cursor()
    cursor.row_factory = None
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
    tables = {}
    for (name,) in cursor.execute(listing).fetchall():
        quoted = name.replace('"', '""')
        rows = cursor.execute(f'SELECT * FROM "{quoted}"').fetchall()
        columns = [column[0] for column in cursor.description]
        tables[name] = [dict(zip(columns, row, strict=True)) for row in rows]
    return tables
