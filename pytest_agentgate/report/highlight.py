"""Finds where, in the text that a reader sees, a quote's words stand."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from pytest_agentgate.judge.quotes import Searchable, is_word_edge

_OUTER_MARKS = re.compile(r"\W*")
# Without a whole word between its first and last, a quote might be letters from within others.
_WHOLE_WORD = re.compile(r"\s\w+\s")


class TextRange(NamedTuple):
    step: int
    start: int
    end: int


def locate(quote: str, step: int, texts: Sequence[str]) -> list[TextRange]:
    """`texts` are the input and then each step. A quote starts in `step` and may run on."""
    if step < len(texts) and texts[step].strip() == quote.strip():
        return [TextRange(step, 0, len(texts[step]))]
    if step < len(texts) and (place := _copied_from(texts[step], quote)):
        return [TextRange(step, *place)]
    for last in (step + 1, len(texts)):
        text = Searchable(texts[step:last])
        spans = next(text.occurrences(quote), [])
        ranges = []
        for span in spans:
            words = [text.words[number] for number in text.touched(span)]
            for number, group in groupby(words, key=lambda word: word.text):
                inside = list(group)
                place = text.forms[number].original_span(inside[0].start, inside[-1].end)
                ranges.append(TextRange(step + number, *place))
        if ranges and ranges[0].step == step:
            return _with_outer_marks(ranges, quote, texts)
    return []


def _copied_from(text: str, quote: str) -> tuple[int, int] | None:
    """Most quotes differ from their passage in case at most, and need no search by words."""
    lowered, wanted = text.lower(), quote.strip().lower()
    start = lowered.find(wanted)
    # A few letters grow when lowered, which would move the places after them.
    if start < 0 or len(lowered) != len(text) or not _WHOLE_WORD.search(wanted):
        return None
    end = start + len(wanted)
    while not is_word_edge(text, start):
        start -= 1
    while not is_word_edge(text, end):
        end += 1
    return start, end


def _with_outer_marks(ranges: list[TextRange], quote: str, texts: Sequence[str]) -> list[TextRange]:
    """A quote is found by its words. The punctuation around them is marked too, if it is there."""
    opening, closing = _OUTER_MARKS.match(quote), _OUTER_MARKS.match(quote[::-1])
    assert opening
    assert closing
    first = ranges[0]
    if texts[first.step].endswith(opening[0], 0, first.start):
        ranges[0] = first._replace(start=first.start - len(opening[0]))
    last = ranges[-1]
    if texts[last.step].startswith(closing[0][::-1], last.end):
        ranges[-1] = last._replace(end=last.end + len(closing[0]))
    return ranges


def pieces(text: str, marks: Sequence[tuple[int, int, int]]) -> list[tuple[str, list[int]]]:
    """`text`, cut wherever a mark (start, end, quote) starts or ends, with each piece's quotes."""
    if not marks:
        return [(text, [])] if text else []
    cuts = sorted({0, len(text), *(edge for mark in marks for edge in mark[:2])})
    return [
        (text[left:right], [quote for start, end, quote in marks if start <= left < end])
        for left, right in pairwise(cuts)
    ]
