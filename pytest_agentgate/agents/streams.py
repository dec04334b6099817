"""Reads the answer of an agent that yields its text piece by piece."""

from collections.abc import AsyncIterator, Iterator
from io import StringIO
from typing import Any

from pytest_agentgate.inputs.limits import MAX_RUN_CHARACTERS
from pytest_agentgate.trial.user_code import UserCode


async def whole(answer: Any, user_code: UserCode) -> Any:
    """A generator has done nothing until it is read, so every prohibition would hold for it."""
    if isinstance(answer, AsyncIterator):
        return await user_code.call(_joined_async, answer)
    return await user_code.call(_joined, answer) if isinstance(answer, Iterator) else answer


def _joined(pieces: Iterator[Any]) -> str | None:
    text = StringIO()
    for piece in pieces:
        _append(text, piece)
    return text.getvalue() or None


async def _joined_async(pieces: AsyncIterator[Any]) -> str | None:
    text = StringIO()
    async for piece in pieces:
        _append(text, piece)
    return text.getvalue() or None


def _append(text: StringIO, piece: Any) -> None:
    if not isinstance(piece, str | None):
        raise TypeError(
            f"its stream yields {type(piece).__name__}; yield text, or return the finished result"
        )
    text.write(piece or "")
    if text.tell() > MAX_RUN_CHARACTERS:
        raise ValueError(f"its stream has over {MAX_RUN_CHARACTERS:,} characters, the most allowed")
