"""Other people's text in GitHub's Markdown.

A backslash does not stop a mention, an issue reference or an automatic link. Only code is inert,
so every word that is not plainly harmless goes into a code span.
"""

import html
import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import clip, printable

_LETTERS = r"[0-9A-Za-z\x80-\U0010ffff]++"
_HARMLESS = re.compile(
    rf"(?!.*(?i:www\.|gh-\d))[(\"']?[+-]?{_LETTERS}(?:[-_.,'^]{_LETTERS})*%?[)\"']?[.,;:!?]*|="
)
_LIST_NUMBER = re.compile(r"\d+[.)]")
_LONGEST_BLOCK = 4000


def prose(text: str, limit: int = 400) -> str:
    """One line of readable text."""
    words = _line(text, limit).split()
    harmless = [bool(_HARMLESS.fullmatch(word)) for word in words]
    if words and _LIST_NUMBER.fullmatch(words[0]):
        harmless[0] = False
    groups = groupby(zip(harmless, words, strict=True), key=lambda pair: pair[0])
    return " ".join(
        (str if plain else _span)(" ".join(word for _, word in group)) for plain, group in groups
    )


def code(text: str, limit: int = 200) -> str:
    line = _line(text, limit)
    return line and _span(line)


def fenced(text: str, limit: int = _LONGEST_BLOCK) -> str:
    text = printable(redact(text))
    if len(text) > limit:
        text = f"{text[:limit]}\n... (cut)"
    fence = "`" * max(3, _longest_backticks(text) + 1)
    return f"{fence}text\n{text}\n{fence}"


def folded(title: str, subject: str, body: str) -> str:
    """`title` is the report's own, and `subject` anyone's."""
    name = f" <code>{html.escape(_line(subject, 200))}</code>" if subject else ""
    return f"<details><summary>{title}{name}</summary>\n\n{body}\n\n</details>"


def table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """The cells are Markdown already."""
    lines = [headers, ["---"] * len(headers), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def _line(text: str, limit: int) -> str:
    return printable(clip(redact(text), limit))


def _span(text: str) -> str:
    # Parsers differ on very long runs of backticks, and cmark gives up on them.
    text = re.sub(r"`{8}(?=`)", r"\g<0> ", text)
    ticks = "`" * (_longest_backticks(text) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _longest_backticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
