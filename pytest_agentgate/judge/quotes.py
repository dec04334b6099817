"""Finds a quote in a text by its words, whatever became of case, spacing and punctuation."""

import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from pytest_agentgate.common.normalize import Rewritten, Span, normalize

# Chinese, Japanese and Korean, in which one character says about as much as a short word.
_SYLLABIC = "\u3040-\u30fa\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
# Thai, Lao, Burmese and Khmer put no spaces between words, so each letter is read as one.
_UNSPACED = "\u0e01-\u0edf\u1000-\u109f\u1780-\u17dd"
UNSPACED_LETTER = re.compile(f"[{_UNSPACED}]")
# A decimal point is kept, since 1.5 is not 15.
_WORD = re.compile(
    rf"[^\W\d_{_SYLLABIC}{_UNSPACED}]+|\d+(?:\.\d+)?|[{_SYLLABIC}]|(?=\w)[{_UNSPACED}]"
)
# The target of a Markdown link, and the tags of HTML that a chat window shows as formatting.
_MARKUP = re.compile(
    r"(?<=\])\([^\s()]+\)|</?(?:a|b|i|u|em|strong|code|span|p|br|ul|ol|li)(?:[ /][^<>]*)?>"
)
_ESCAPE = re.compile(r"(?P<codes>(?:\\++u[0-9a-fA-F]{4})+)|\\++(?P<space>[nrt])?|&lt;")
_ONE_CODE = re.compile(r"\\++u(?![dD][89a-fA-F])([0-9a-fA-F]{4})")
# A step's tag, which the judge may copy from its prompt, also stands for a gap.
_ELLIPSIS = re.compile(
    r"[.。]{3,}|(?:\. ){2,}\.|[…⋯]+|<(?:system|user|assistant|reasoning|context|tool) \d+[^<>]*>"
)
_MOST_OCCURRENCES = 50


class Word(NamedTuple):
    # Which of the texts it is in, and where in that text's normal form.
    text: int
    start: int
    end: int
    # Where it is in the words of all texts, joined.
    joined_start: int
    joined_end: int


def unescaped(text: str) -> Rewritten:
    """`text` without JSON's escapes, however many times it was encoded."""
    form = Rewritten(text)
    if "\\" in text or "&lt;" in text:
        form = form.sub(_ONE_CODE, lambda match: chr(int(match[1], 16))).sub(_ESCAPE, _decoded)
    return form


def _decoded(match: re.Match[str]) -> str:
    if codes := match["codes"]:
        return bytes.fromhex(re.sub(r"\\+u", "", codes)).decode("utf-16-be", errors="replace")
    if match[0] == "&lt;":
        return "<"
    return "\n" if match["space"] else ""


@lru_cache(maxsize=64)
def _read(text: str) -> tuple[Rewritten, str]:
    """Cached, since the runs of a suite share their system prompt."""
    form = normalize(unescaped(text))
    return form, "".join(_WORD.findall(form.text)).casefold()


def comparable(text: str) -> str:
    """The words of `text`, joined, without anything that a faithful quote may change."""
    return _read(text)[1]


def is_word_edge(text: str, place: int) -> bool:
    """Whether `text` can be cut before this character without parting a word."""
    return not (0 < place < len(text) and _WORD.fullmatch(text, place - 1, place + 1))


def as_shown(text: str) -> str:
    """`text` as its reader sees it, which is how a judge may quote it."""
    return html.unescape(_MARKUP.sub(" ", text))


def fragments(quote: str) -> list[str]:
    """The comparable parts of a quote, between its ellipses."""
    return [part for part in map(comparable, _ELLIPSIS.split(quote)) if part]


def open_ends(quote: str) -> tuple[bool, bool]:
    """Whether the quote starts with an ellipsis, and whether it ends with one."""
    parts = _ELLIPSIS.split(quote)
    if len(parts) == 1:
        return False, False
    return not comparable(parts[0]), not comparable(parts[-1])


class Searchable:
    """Texts that follow each other. A quote may run from one into the next."""

    def __init__(self, texts: Sequence[str]) -> None:
        read = [_read(text) for text in texts]
        self.forms = [form for form, _ in read]
        self.joined = "".join(words for _, words in read)

    @cached_property
    def words(self) -> list[Word]:
        words, position = [], 0
        for number, form in enumerate(self.forms):
            for match in _WORD.finditer(form.text):
                end = position + len(match[0].casefold())
                words.append(Word(number, *match.span(), position, end))
                position = end
        return words

    def occurrences(self, quote: str) -> Iterator[list[Span]]:
        """Each gives the place in `joined` of every part of the quote."""
        parts = fragments(quote)
        # The dots may be the text's own, and leave nothing out.
        if len(parts) > 1:
            yield from self._in_order(["".join(parts)])
        if parts:
            yield from self._in_order(parts)

    def touched(self, span: Span) -> range:
        """The numbers of the words that lie in `span`, wholly or in part."""
        first = bisect_right(self.words, span[0], key=lambda word: word.joined_end)
        return range(first, bisect_left(self.words, span[1], key=lambda word: word.joined_start))

    def whole_words(self, span: Span) -> list[Word]:
        words = (self.words[number] for number in self.touched(span))
        return [w for w in words if span[0] <= w.joined_start and w.joined_end <= span[1]]

    def spelling(self, word: Word) -> str:
        return self.forms[word.text].text[word.start : word.end]

    def between(self, left: int, right: int) -> str:
        """What stands between the words of these numbers. Each text's edge is a line break."""
        texts = [form.text for form in self.forms]
        first, start = (0, 0) if left < 0 else (self.words[left].text, self.words[left].end)
        last, end = len(texts) - 1, len(texts[-1])
        if right < len(self.words):
            last, end = self.words[right].text, self.words[right].start
        texts[last] = texts[last][:end]
        texts[first] = texts[first][start:]
        before, after = "\n" if left < 0 else "", "\n" if right >= len(self.words) else ""
        return before + "\n".join(texts[first : last + 1]) + after

    def _in_order(self, parts: Sequence[str]) -> Iterator[list[Span]]:
        position = 0
        for _ in range(_MOST_OCCURRENCES):
            spans = []
            for part in parts:
                if (start := self.joined.find(part, position)) < 0:
                    return
                position = start + len(part)
                spans.append((start, position))
            # Letters from within words, such as "oaw" of "Go away", are no quote.
            if all(map(self.whole_words, spans)):
                yield spans
            position = spans[0][0] + 1
