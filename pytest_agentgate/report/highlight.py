"""Finds where, in the text that a reader sees, a quote's words stand."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple
from unicodedata import combining

from pytest_agentgate.judge.evidence import comparable, fragments

# Spellings of one character. No mark may start or end inside one.
_SPELT = re.compile(r"(?:\\u[dD][89abAB][0-9a-fA-F]{2})?\\u[0-9a-fA-F]{4}|&lt;")


class TextRange(NamedTuple):
    step: int
    start: int
    end: int


def locate(quote: str, step: int, texts: Sequence[str]) -> list[TextRange]:
    """`texts` are the input and then each step. A quote starts in `step` and may run on."""
    parts = fragments(quote)
    for last in (step + 1, len(texts)):
        plain = [comparable(text) for text in texts[step:last]]
        found = _in_order(parts, "".join(plain))
        if found and plain and found[0][0] < len(plain[0]):
            return list(_spans(found, step, texts, plain))
    return []


def pieces(text: str, marks: Sequence[tuple[int, int, int]]) -> list[tuple[str, list[int]]]:
    """`text`, cut wherever a mark (start, end, quote) starts or ends, with each piece's quotes."""
    cuts = sorted({0, len(text), *(edge for mark in marks for edge in mark[:2])})
    return [
        (text[left:right], [quote for start, end, quote in marks if start <= left < end])
        for left, right in pairwise(cuts)
    ]


def _in_order(parts: Sequence[str], text: str) -> list[tuple[int, int]]:
    found, position = [], 0
    for part in parts:
        if (start := text.find(part, position)) < 0:
            return []
        position = start + len(part)
        found.append((start, position))
    return found


def _spans(
    found: Sequence[tuple[int, int]], first: int, texts: Sequence[str], plain: Sequence[str]
) -> Iterator[TextRange]:
    for step, (left, right) in enumerate(pairwise(accumulate(map(len, plain), initial=0)), first):
        for start, end in found:
            if max(start, left) < min(end, right):
                inside = max(start, left) - left, min(end, right) - left
                yield TextRange(step, *_original(texts[step], *inside))


def _original(text: str, start: int, end: int) -> tuple[int, int]:
    """Offsets in `comparable(text)` as offsets in `text`.

    The search is over prefixes, so that `comparable` stays the one account of what is ignored.
    """
    moved = {cut: m.start() for m in _SPELT.finditer(text) for cut in range(*m.span())}

    def length(cut: int) -> int:
        return len(comparable(text[: moved.get(cut, cut)]))

    cuts = range(len(text) + 1)
    left = bisect_right(cuts, start, key=length) - 1
    right = bisect_left(cuts, end, lo=left, key=length)
    while right < len(text) and combining(text[right]):
        right += 1
    return moved.get(left, left), right
