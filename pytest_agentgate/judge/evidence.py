"""Checks the judge's quotes against the run."""

import re
import unicodedata
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from typing import Any

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.model.grades import Quote
from pytest_agentgate.model.run import Run

_ELLIPSIS = re.compile(r"\[\.{3,}\]|\.{3,}")
_UNICODE_ESCAPES = re.compile(r"(?<!\\)(?:\\++u[0-9a-fA-F]{4})+")
_ESCAPES = re.compile(r"\\+[nrt]?")
_STEP_TAG = re.compile(r"<(?:system|user|assistant|reasoning|context|tool) \d+[^<>]*>")
_QUOTE_MARKS = str.maketrans("‘’“”「」'", '"""""""')
# A letter or two occurs in any run, and so proves nothing.
_SUBSTANCE = re.compile(r"(?:[^\W_].*?){3}|\d|[\u2e80-\ud7af]", re.DOTALL)


def comparable(text: str) -> str:
    """`text` without what a faithful quote may change: case, spacing and JSON escaping."""
    if "\\" in text:
        text = _ESCAPES.sub("", _UNICODE_ESCAPES.sub(_unescaped, text))
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_QUOTE_MARKS)
    return "".join(text.replace("'", '"').replace("&lt;", "<").casefold().split())


def _unescaped(match: re.Match[str]) -> str:
    return bytes.fromhex(re.sub(r"\\+u", "", match[0])).decode("utf-16-be", errors="replace")


def fragments(quote: str) -> list[str]:
    """The comparable parts of a quote, between its ellipses."""
    text = comparable(_STEP_TAG.sub("...", quote))
    return [part for part in _ELLIPSIS.split(text.strip('"`')) if part]


class Passages:
    """The text of a run, searchable for quotes."""

    def __init__(self, input: Any, run: Run) -> None:
        self._input, self._run = input, run

    @cached_property
    def _index(self) -> tuple[list[int], list[str], list[int], str]:
        # The same words may stand in the prompt and in the answer; the agent's own come first.
        own_first = sorted(self._run.steps, key=lambda step: step.kind not in ("assistant", "tool"))
        numbers = [*(step.number for step in own_first), 0]
        texts = [*(step.content for step in own_first), as_text(self._input)]
        texts = [comparable(redact(text)) for text in texts]
        in_order = [text for _, text in sorted(zip(numbers, texts, strict=True))]
        return numbers, texts, list(accumulate(map(len, in_order))), "".join(in_order)

    def check(self, quote: str) -> Quote:
        return Quote(quote, self._step_of(fragments(quote)))

    def _step_of(self, parts: list[str]) -> int | None:
        numbers, texts, ends, whole = self._index
        if not any(_SUBSTANCE.search(part) for part in parts):
            short = "".join(parts)
            return numbers[texts.index(short)] if short and short in texts else None
        for number, text in zip(numbers, texts, strict=True):
            if _start_of(parts, text) is not None:
                return number
        start = _start_of(parts, whole)
        return None if start is None else sorted(numbers)[bisect_right(ends, start)]


def _start_of(parts: list[str], text: str) -> int | None:
    """Where the first part is, if all occur in their order."""
    position = 0
    for part in parts:
        position = text.find(part, position)
        if position < 0:
            return None
        position += len(part)
    return text.find(parts[0])
