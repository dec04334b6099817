"""The cases' details as JSON lines, deflated and in base64. The page unpacks a block on demand."""

import base64
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from pytest_agentgate.common.secrets import safe_json

# Small enough to unpack at a click, large enough for transcripts to share their system prompt.
_BLOCK_CHARACTERS = 200_000

MakeLine = Callable[[], Any]


class Blocks:
    """A line's place is known at once, and the work of making it can wait."""

    def __init__(self, *, wait: bool) -> None:
        """Without `wait`, a block is packed once it is full, which frees its cases."""
        self._wait = wait
        self._packed: list[str] = []
        self._waiting: deque[list[MakeLine]] = deque([[]])
        self._size = 0

    def add(self, make: MakeLine, size: int) -> tuple[int, int]:
        """Returns the block and the line."""
        if self._size > _BLOCK_CHARACTERS:
            if not self._wait:
                self._packed.append(_pack(self._waiting.popleft()))
            self._waiting.append([])
            self._size = 0
        self._waiting[-1].append(make)
        self._size += size
        return len(self._packed) + len(self._waiting) - 1, len(self._waiting[-1]) - 1

    def packed(self) -> Iterator[str]:
        """Call it once, after the last line was added."""
        yield from self._packed
        while self._waiting:
            yield _pack(self._waiting.popleft())


def _pack(lines: list[MakeLine]) -> str:
    text = "\n".join(safe_json(make()) for make in lines)
    return base64.b64encode(zlib.compress(text.encode(), 4)).decode()
