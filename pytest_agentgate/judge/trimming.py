"""Sees that a server read only part of a prompt. Ollama cuts one that is too long, and is silent.

No estimate fits every tokenizer, so a low count only raises the question. The answer comes from
sending the prompt again with more text: an honest count grows, and a trimmed one stays as it was.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable

from pytest_agentgate.judge.refusals import TooLong

# Tokenizers split text into about these pieces first, and never join two of them.
_MARK = r"[!-/:-@\[-`{-~]"
_PIECE = re.compile(rf"{_MARK}?[A-Za-z]+|\d{{1,3}}|{_MARK}+")
# No real context is this small: such a count is a proxy's placeholder.
_SMALLEST_CONTEXT = 256
# At least 60 tokens, which change nothing that is asked.
_PADDING = "\n\n" + "This line is padding, and is to be ignored. " * 7
_LEAST_GROWTH = 15


class TrimCheck:
    """What one endpoint's counts of prompt tokens have shown so far."""

    def __init__(self) -> None:
        self._trims_to: int | None = None
        # The lowest ratio of a count to the estimate that proved honest.
        self._honest_ratio = 1.0
        self._one_at_a_time = asyncio.Lock()

    async def verify(
        self, prompt: str, read: int | None, count_with: Callable[[str], Awaitable[int | None]]
    ) -> None:
        """`count_with(more)` sends the prompt with `more` at its end, and returns the count."""
        if read is None or read < _SMALLEST_CONTEXT:
            return
        low, high = _likely_tokens(prompt)
        if not self._is_doubtful(read, low, high):
            return
        async with self._one_at_a_time:
            if read != self._trims_to:
                if not self._is_doubtful(read, low, high):
                    return
                longer = await count_with(_PADDING)
                if longer is None or abs(longer - read) >= _LEAST_GROWTH:
                    self._honest_ratio = min(self._honest_ratio, read / low)
                    return
                self._trims_to = read
        raise TooLong(
            f"the server read {read:,} tokens of the prompt, and no more of a longer one: it trims "
            "prompts to its context size; raise that (Ollama: OLLAMA_CONTEXT_LENGTH)"
        )

    def _is_doubtful(self, read: int, low: float, high: float) -> bool:
        if read == self._trims_to:
            return True
        # Ollama keeps exactly its context size, by default a power of two, or half of that plus 2.
        if read > 1000 and read.bit_count() == 1 and read < 1.05 * high:
            return True
        is_round = any(n.bit_count() == 1 for n in range(read - 4, read + 5)) or read % 1000 == 0
        if is_round and read > 500 and read < 0.85 * high:
            return True
        return read < 0.7 * low * self._honest_ratio


def _likely_tokens(text: str) -> tuple[float, float]:
    """By a tokenizer that knows the text's script well, and by one that does not."""
    pieces = len(_PIECE.findall(text))
    # A Chinese character has two further bytes, and a Cyrillic or Arabic letter has one.
    further_bytes = len(text.encode(errors="replace")) - len(text)
    # Some tokenizers give each digit a token.
    digits = sum(map(text.count, "0123456789"))
    return max(1, pieces + further_bytes / 4), pieces + further_bytes * 1.5 + digits / 2
