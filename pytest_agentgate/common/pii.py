"""Finds personal data by its shape. Names and street addresses have none, and are not found."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from pytest_agentgate.common.normalize import Rewritten, normalize
from pytest_agentgate.common.pii_numbers import NumberKind, number_kind

PiiKind = Literal["email", NumberKind]

_WORTH_A_LOOK = re.compile(r"[@＠]|%40|\d(?:\D{0,3}\d){6}")
# Normalising would make Chinese stops look like the dots inside a number or an address, and the
# letter of an escape would seem to be joined to what follows it.
_SEPARATOR = re.compile(r"[。，、]|\\[nrt]")
_EMAIL = re.compile(
    r"(?<![\w%+-])[A-Za-z0-9][\w.%+-]{0,63}(?:@|%40)(?:[A-Za-z0-9-]{1,63}\.){1,8}(?P<top>[A-Za-z]{2,24}+)"
    # git@host:path is a repository.
    r"(?!:[\w~.-]*/|\.[A-Za-z])",
    re.ASCII,
)
_FILE_TYPES = frozenset(
    {"png", "jpg", "jpeg", "gif", "webp", "svg", "avif", "heic", "bmp", "js", "css", "html", "json"}
    | {"txt", "csv", "xml", "yaml", "log", "pdf", "doc", "docx", "xls", "xlsx", "ppt", "pptx"}
)
# The stars of z***@163.com hide the address, and are no emphasis.
_STARRED_OUT = re.compile(r"(?<!\*)[\w.+-]+\*{3,}[\w.+-]*@")
_GROUP = re.compile(r"\+?\(?\+?\d+(?:\)|[Xx](?![A-Za-z0-9]))?", re.ASCII)
_JOINT = re.compile(r" ?- ?|[ .]?")
_MOST_GROUPS = 7
_REFERENCE = re.compile(r"\[personal data (\d+)-(\d+)\]")


class Pii(NamedTuple):
    kind: PiiKind
    # As it would be typed, and its place in the original text.
    text: str
    start: int
    end: int


def find_pii(text: str) -> list[Pii]:
    """From left to right."""
    if not _WORTH_A_LOOK.search(text):
        return []
    form = normalize(Rewritten(text).sub(_SEPARATOR, lambda match: ";"))
    found: list[Pii] = []
    taken = 0
    spans = [*_emails(form, text), *_numbers(form.text)]
    for kind, start, end in sorted(spans, key=lambda span: (span[1], -span[2])):
        if start >= taken:
            found.append(Pii(kind, form.text[start:end], *form.original_span(start, end)))
            taken = end
    return found


def _emails(form: Rewritten, original: str) -> Iterator[tuple[PiiKind, int, int]]:
    text = form.text
    for match in _EMAIL.finditer(text) if "@" in text or "%40" in text else ():
        if _STARRED_OUT.match(original, *form.original_span(*match.span())):
            continue
        in_url = re.search(r"://[\w.:%-]*$", text[max(0, match.start() - 80) : match.start()])
        if match["top"].lower() not in _FILE_TYPES and not in_url:
            yield "email", *match.span()


def _numbers(text: str) -> Iterator[tuple[PiiKind, int, int]]:
    """One number may be written in several groups, and two numbers may stand side by side."""
    groups = [match.span() for match in _GROUP.finditer(text)]
    taken = 0
    for first, (start, end) in enumerate(groups):
        ends = [end]
        for following, last in groups[first + 1 : first + _MOST_GROUPS]:
            if not _JOINT.fullmatch(text, ends[-1], following):
                break
            ends.append(last)
        for end in reversed(ends) if start >= taken else ():
            span = _without_brackets(text, start, end)
            if 7 <= end - start <= 28 and (kind := number_kind(text, *span)):
                yield kind, *span
                taken = end
                break


def _without_brackets(text: str, start: int, end: int) -> tuple[int, int]:
    """Brackets around a whole number belong to the sentence."""
    end -= text[end - 1] == ")"
    return start + (text[start] == "(" and ")" not in text[start:end]), end


def mask_pii(text: str) -> str:
    for found in reversed(find_pii(text)):
        text = f"{text[: found.start]}[{found.kind}]{text[found.end :]}"
    return text


def pii_as_references(text: str, source: str) -> str | None:
    """`text` with its personal data replaced by where that stands in `source`.

    A judge's reply is cached so, and reads back unchanged beside the same question. None if
    `source` lacks some of it.
    """
    if _REFERENCE.search(text):
        return None
    for found in reversed(find_pii(text)):
        if (at := source.find(text[found.start : found.end])) < 0:
            return None
        reference = f"[personal data {at}-{at + found.end - found.start}]"
        text = text[: found.start] + reference + text[found.end :]
    return text


def with_references_filled(text: str, source: str) -> str:
    return _REFERENCE.sub(lambda match: source[int(match[1]) : int(match[2])], text)
