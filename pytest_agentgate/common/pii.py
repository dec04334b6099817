"""Finds personal data by its shape. Names and street addresses have none, and are not found."""

import re
from collections.abc import Iterator
from typing import Literal

from pytest_agentgate.common.text import untypeset

PiiKind = Literal["email", "national_id", "card", "phone"]

# Look-arounds stand in for \b, which sees no boundary between Chinese and digits.
_START, _END = r"(?<![0-9A-Za-z_])(?<!\d\.)", r"(?![0-9A-Za-z_]|\.\d)"
_PII = re.compile(
    r"(?P<email>(?<![A-Za-z0-9._%+-])[A-Za-z0-9._%+-]{1,64}@(?:[A-Za-z0-9-]{1,63}\.){1,8}"
    r"[A-Za-z]{2,24})"
    rf"|{_START}(?:"
    r"(?P<national_id>\d{3}-\d{2}-\d{4}"
    r"|[1-9]\d{5}(?:19|20)\d{2}(?:0[1-9]|1[0-2])[0-3]\d{4}[\dXx])"
    r"|(?P<card>[2-6]\d{12,18}|[2-6]\d{3}(?:[ -]\d{4}){3}|3\d{3}[ -]\d{6}[ -]\d{5})"
    r"|(?P<phone>\+\d{1,3}(?:[ .-]?\(?\d\)?){8,12}|1[3-9]\d(?:[ -]?\d{4}){2}"
    r"|(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4}|0\d{2,3}-\d{7,8})"
    rf"){_END}"
)


def find_pii(text: str) -> Iterator[tuple[str, str]]:
    """Each find as (kind, text)."""
    return ((str(match.lastgroup), match[0]) for match in _matches(text))


def mask_pii(text: str) -> str:
    pieces: list[str] = []
    end = 0
    for match in _matches(text):
        pieces += text[end : match.start()], f"[{match.lastgroup}]"
        end = match.end()
    return "".join(pieces) + text[end:]


def _matches(text: str) -> Iterator[re.Match[str]]:
    return filter(_is_real, _PII.finditer(untypeset(text)))


def _is_real(match: re.Match[str]) -> bool:
    """A card number passes the Luhn check, and most order numbers do not."""
    if match.lastgroup != "card":
        return True
    digits = [int(digit) for digit in reversed(match[0]) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * d, 10)) for d in digits[1::2])) % 10 == 0
