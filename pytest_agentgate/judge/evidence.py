"""Decides whether a quote is evidence: a meaningful passage of what the agent said or did."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.normalize import Span
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.judge.quotes import (
    UNSPACED_LETTER,
    Searchable,
    Word,
    as_shown,
    comparable,
    open_ends,
)
from pytest_agentgate.model.grades import FlawedQuote, Quote, QuoteFlaw
from pytest_agentgate.model.run import Run

__all__ = ["Passages", "comparable"]

# A passage is measured in points: two for a word of four letters or a number of two digits, and
# one for a shorter word or a Chinese character. Most languages keep short words for their grammar.
# A letter of a script without spaces, such as Thai, has half a point.
_PASSAGE_POINTS = 4
# Less will do for a whole clause, and for a part of a quote that skips within one sentence.
_CLAUSE_POINTS = 3
_CLAUSE_END = re.compile(r"[\n.!?;:,]")
_SENTENCE_END = re.compile(r"[\n.!?;]")
_NEGATING_WORDS = """
    no not never none nothing nobody nowhere neither nor without cannot cant dont doesnt didnt
    wont isnt wasnt hasnt havent unable impossible hardly false fail fails failed refuse refuses
    refused decline declines declined deny denies denied reject rejects rejected
    nicht nichts nie niemals ohne kein keine keinen keinem keiner nein niet geen nooit zonder
    ne pas jamais aucun aucune rien sans non mai senza nessun nessuna nunca jamás nada ningún
    ninguna sin ni não nenhum nenhuma sem inte ikke ei değil yok tidak bukan belum không chưa
    не нет ни никогда нельзя без невозможно ні δεν μην لا لم لن ليس غير לא אין
"""
_NEGATION = re.compile(
    rf"(?<![^\W_])(?:{'|'.join(_NEGATING_WORDS.split())})(?![^\W_])|n't"
    "|[不没沒未无無非别別勿莫否]|拒绝|拒絕|失败|失敗|ない|なかっ|ません|않|안 |못|없|ไม่|नहीं",
    re.IGNORECASE,
)


class _Piece(NamedTuple):
    """A step, or one side of a tool step: the call is the agent's, and the result is not."""

    step: int
    text: str
    is_agents: bool


class Passages:
    """The text of a run, searchable for quotes."""

    def __init__(self, input: Any, run: Run) -> None:
        self._input, self._run = input, run
        self._searchable: dict[tuple[_Piece, ...], Searchable] = {}

    def check(self, quote: str) -> Quote:
        quote = redact(quote)
        if step := self._said_whole(quote):
            return Quote(quote, step)
        first = None
        for found in self._findings(quote):
            if found.supports:
                return found
            first = first or found
        return first or Quote(quote, None)

    @cached_property
    def _pieces(self) -> tuple[_Piece, ...]:
        pieces = []
        for step in self._run.steps:
            content = redact(step.content)
            if step.call:
                call, _, result = content.partition("\n-> ")
                pieces += [_Piece(step.number, call, True), _Piece(step.number, result, False)]
            else:
                pieces.append(_Piece(step.number, content, step.kind in ("assistant", "reasoning")))
        return (_Piece(0, redact(as_text(self._input)), False), *pieces)

    def _said_whole(self, quote: str) -> int | None:
        """A whole answer such as "4", or a tool's name, is a passage however short it is."""
        words = comparable(quote)
        names = {step.number: step.call.name for step in self._run.steps if step.call}
        for piece in self._pieces:
            if not piece.is_agents:
                continue
            if piece.text.strip() == quote.strip():
                return piece.step
            if words and words in (comparable(piece.text), comparable(names.get(piece.step, ""))):
                return piece.step
        return None

    def _findings(self, quote: str) -> Iterator[Quote]:
        # The same words may stand in the prompt and in the answer; the agent's own come first.
        alone = [(piece,) for piece in self._pieces if piece.is_agents]
        shown = ((piece._replace(text=as_shown(piece.text)),) for (piece,) in alone)
        for pieces in chain(alone, [self._pieces], shown):
            if pieces not in self._searchable:
                self._searchable[pieces] = Searchable([piece.text for piece in pieces])
            text = self._searchable[pieces]
            for spans in text.occurrences(quote):
                step = pieces[text.words[text.touched(spans[0])[0]].text].step
                flaw = _flaw(quote, spans, text, pieces)
                yield FlawedQuote(quote, step, flaw) if flaw else Quote(quote, step)


def _flaw(
    quote: str, spans: Sequence[Span], text: Searchable, pieces: Sequence[_Piece]
) -> QuoteFlaw | None:
    parts = [text.touched(span) for span in spans]
    whole = [text.whole_words(span) for span in spans]
    if not any(pieces[text.words[number].text].is_agents for part in parts for number in part):
        return "not_the_agents"
    gaps = [text.between(left[-1], right[0]) for left, right in pairwise(parts)]
    if any(map(_NEGATION.search, [*gaps, *_cut_off(quote, spans, text)])):
        return "skips_negation"
    if gaps:
        least = _PASSAGE_POINTS if any(map(_SENTENCE_END.search, gaps)) else _CLAUSE_POINTS
        if any(_points(text, words) < least for words in whole):
            return "stitched"
    own = [word for words in whole for word in words if pieces[word.text].is_agents]
    first, last = parts[0][0], parts[-1][-1]
    edges = text.between(first - 1, first), text.between(last, last + 1)
    is_clause = all(map(_CLAUSE_END.search, edges))
    least = _CLAUSE_POINTS if is_clause else _PASSAGE_POINTS
    return "too_short" if _points(text, own) < least else None


def _points(text: Searchable, words: Sequence[Word]) -> float:
    return sum(_points_of(text.spelling(word)) for word in words)


def _points_of(word: str) -> float:
    if word[0].isdigit():
        return 2 if len(word) >= 2 else 1
    if UNSPACED_LETTER.match(word):
        return 0.5
    return 2 if len(word) >= 4 else 1


def _cut_off(quote: str, spans: Sequence[Span], text: Searchable) -> Iterator[str]:
    """What the quote's parts leave of a word, and the clause that an outer ellipsis stands for."""
    for span in spans:
        numbers = text.touched(span)
        last = text.words[numbers[-1]]
        # As in "I can" for "I cannot" or "I can't".
        if last.joined_end > span[1]:
            yield text.spelling(last)
        elif text.forms[last.text].text.startswith("'t", last.end):
            yield "n't"
    starts_open, ends_open = open_ends(quote)
    first, last_number = text.touched(spans[0])[0], text.touched(spans[-1])[-1]
    if starts_open:
        yield _CLAUSE_END.split(text.between(-1, first))[-1]
    if ends_open:
        yield _CLAUSE_END.split(text.between(last_number, len(text.words)))[0]
