"""One form for text that reads the same, behind phrases, personal data and the judge's quotes."""

import html
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

# The scripts that are written without spaces: Chinese characters and Japanese kana.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
_PUNCTUATION = str.maketrans(
    {
        typeset: typed
        for typed, forms in {
            "'": "‘’‚‛ʼ",
            '"': "“”„«»「」『』〝〞",
            "-": "\u2010\u2012\u2013\u2014\u2015\u2212",
            ".": "。",
            ",": "、",
            "[": "【〔",
            "]": "】〕",
            "~": "〜",
        }.items()
        for typeset in forms
    }
)
# Emphasis, code and escapes. These are not marks: 2*3, 138****5678, a * b and snake_case.
_MARKDOWN = re.compile(
    r"(?=[*_`~\\])(?:(?P<text>(?<=\d)\*++(?=\d)|(?<=\s)\*(?=\s)"
    r"|(?<=[0-9A-Za-z])_++(?=[0-9A-Za-z]))|[*_`]+|~~|\\(?=[!#-/<>@\[\]_`|~]))"
)
_SETTING_OFF = "“”「」【】"
# What a reader of rendered Markdown does not see: the brackets and target of a link, an inline
# tag, and the mark of a quotation. An entity is seen as its character. Chinese also sets words off
# in quotes or brackets, for emphasis.
_MARKUP = re.compile(
    r"\[(?=[^\[\]]*\]\()|\]\([^()]*\)|</?(?:[abisu]|em|strong|span|mark|font|code)(?: [^<>]*)?>"
    r"|^ *>[> ]*|(?P<entity>&#?\w{2,8};)"
    f"|[{_SETTING_OFF}]",
    re.MULTILINE,
)
_SPACING = re.compile(r"\s{2,}|[^\S ]")
_OPTIONAL_SPACE = re.compile(rf" (?:(?=[{_UNSPACED}%])|(?<=[{_UNSPACED}] ))")
_WORD_CHARACTER = "[0-9A-Za-z\u00c0-\u024f]"

Span = tuple[int, int]


@dataclass(frozen=True)
class Rewritten:
    """A text that knows where each of its parts stood before it was rewritten."""

    text: str
    _before: "Rewritten | None" = None
    # Each replacement, as its span here and its span in `_before`.
    _edits: tuple[tuple[Span, Span], ...] = ()

    def sub(
        self, pattern: re.Pattern[str], replacement: Callable[[re.Match[str]], str]
    ) -> "Rewritten":
        """As `re.sub`, keeping the way back."""
        edits: list[tuple[Span, Span]] = []
        growth = 0

        def replace(match: re.Match[str]) -> str:
            nonlocal growth
            new, (start, end) = replacement(match), match.span()
            if len(new) != end - start:
                edits.append(((start + growth, start + growth + len(new)), (start, end)))
                growth += len(new) - (end - start)
            return new

        text = pattern.sub(replace, self.text)
        return self if text == self.text else Rewritten(text, self, tuple(edits))

    def original_span(self, start: int, end: int) -> Span:
        """The part of the first text that became `text[start:end]`."""
        if self._before is None:
            return start, end
        if at := bisect_right(self._edits, start, key=lambda edit: edit[0][0]):
            new, old = self._edits[at - 1]
            start = old[0] if start < new[1] else old[1] + start - new[1]
        if at := bisect_left(self._edits, end, key=lambda edit: edit[0][0]):
            new, old = self._edits[at - 1]
            end = old[1] + max(0, end - new[1])
        return self._before.original_span(start, end)


def normalize(text: str | Rewritten, *, keep_layout: bool = False) -> Rewritten:
    """`text` without differences of width, typeset punctuation, spacing and Markdown marks.

    Case is kept. A run of spaces becomes one, and beside a Chinese character none. A line break
    stays one, so that two lines never join into a word. `keep_layout` keeps spacing and marks.
    """
    form = Rewritten(text) if isinstance(text, str) else text
    if not form.text.isascii():
        form = form.sub(_characters(), lambda match: _as_typed(match[0]))
    if keep_layout:
        return form
    if _has_any(form.text, "*_`~\\"):
        form = form.sub(_MARKDOWN, lambda match: match["text"] or "")
    # The only space that is printable is the plain one.
    if "  " in form.text or not form.text.isprintable():
        form = form.sub(_SPACING, lambda match: "\n" if "\n" in match[0] else " ")
    if " %" in form.text or not form.text.isascii():
        form = form.sub(_OPTIONAL_SPACE, lambda match: "")
    return form


@cache
def _characters() -> re.Pattern[str]:
    """Matches a character that may have another form, together with its accents."""
    accents = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    # Korean vowels and finals, and half-width voicing marks, also join the character before.
    joining = f"[{accents}\u1160-\u11ff\uff9e\uff9f]"
    return re.compile(f".{joining}+|[^\x00-\x7f\u4e00-\u9fff]")


@lru_cache(maxsize=4096)
def _as_typed(character: str) -> str:
    visible = (
        part
        for part in unicodedata.normalize("NFKC", character)
        if unicodedata.category(part) != "Cf" and not "\ufe00" <= part <= "\ufe0f"
    )
    return "".join(visible).translate(_PUNCTUATION)


def is_unspaced(text: str) -> bool:
    """Whether it has a script in which no space shows where a word ends."""
    return bool(re.search(f"[{_UNSPACED}]", text))


def find_phrase(
    text: str, phrase: str, *, ignore_case: bool = False, whole_word: bool = False
) -> Span | None:
    """Where `text` first says `phrase`, however either is typeset."""
    wanted = _phrase(phrase, ignore_case, whole_word)
    # The text is also searched as it stands, since normalising looks at a character's neighbours,
    # and a phrase has none at its ends.
    if match := wanted.as_written.search(text):
        return match.span()
    if wanted.normalized is None:
        return None
    forms = [_normalized(text, wanted.has_layout)]
    if not wanted.has_layout and _has_markup(text):
        forms.append(_rendered(text))
    for form in forms:
        if match := wanted.normalized.search(form.text):
            return form.original_span(*match.span())
    return None


class _Phrase(NamedTuple):
    as_written: re.Pattern[str]
    # None for a phrase with no letter or digit, which is about the very marks.
    normalized: re.Pattern[str] | None
    # Whoever writes Markdown or a line break into a phrase is asking about the layout.
    has_layout: bool


@lru_cache(maxsize=1024)
def _phrase(phrase: str, ignore_case: bool, whole_word: bool) -> _Phrase:
    def compiled(wanted: str, space: str) -> re.Pattern[str]:
        pattern = space.join(map(re.escape, wanted.split(" ")))
        # Chinese has no spaces, so only a Latin letter or a digit continues a word.
        if whole_word and re.match(_WORD_CHARACTER, wanted):
            pattern = f"(?<!{_WORD_CHARACTER}){pattern}"
        if whole_word and re.match(_WORD_CHARACTER, wanted[-1:]):
            pattern += f"(?!{_WORD_CHARACTER})"
        return re.compile(pattern, re.IGNORECASE if ignore_case else 0)

    as_written = compiled(phrase, " ")
    if not any(map(str.isalnum, phrase)):
        return _Phrase(as_written, None, True)
    layout = "\n" in phrase or any(not m["text"] for m in _MARKDOWN.finditer(phrase))
    wanted = normalize(phrase, keep_layout=layout).text
    return _Phrase(as_written, compiled(wanted, "[ \n]"), layout)


def _has_markup(text: str) -> bool:
    return _has_any(text, f"]>&{_SETTING_OFF}") and bool(_MARKUP.search(text))


def _has_any(text: str, characters: str) -> bool:
    """Far quicker than a pattern that starts with a choice, and so worth asking first."""
    return any(map(text.__contains__, characters))


@lru_cache(maxsize=64)
def _normalized(text: str, keep_layout: bool) -> Rewritten:
    """A rule searches one answer for each of its phrases."""
    return normalize(text, keep_layout=keep_layout)


@lru_cache(maxsize=64)
def _rendered(text: str) -> Rewritten:
    """No part of `normalize`, since a link's target may itself hold a phrase or personal data."""
    shown = Rewritten(text).sub(_MARKUP, lambda match: html.unescape(match["entity"] or ""))
    return normalize(shown)
