"""The numbers and dates that unquoted text spells, in YAML and in a table's cells alike."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from typing import Any, Self

_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"-?(?:(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?|(\.[0-9]+))([eE][-+]?[0-9]{1,2})?")
# How spreadsheets show numbers: 1,250.5 or 1.250,5 or 1 250,5, and 15%.
_WITH_POINT = re.compile(r"-?(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:[, ][0-9]{3})+)(?:\.[0-9]+)?%?")
_WITH_COMMA = re.compile(r"-?(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:[. ][0-9]{3})+),[0-9]+%?")
# A thousand in some countries, and about one in others.
_UNCLEAR = re.compile(r"-?[1-9][0-9]{0,2}([.,])[0-9]{3}%?")
_NARROW = str.maketrans("０１２３４５６７８９．％－\u2212\xa0\u202f", "0123456789.%--  ")
# A longer integer does not survive a spreadsheet or JavaScript: it is an id.
_MOST_DIGITS = 15


class Numeral(float):
    """A number that would not be written back as it was typed, such as `19.90` or `15%`.

    It may be a price or a version, so it is the number, and as text it is what was typed.
    """

    __slots__ = ("_typed",)
    __hash__ = float.__hash__
    _typed: str

    def __new__(cls, typed: str) -> Self:
        text = _narrow(typed)
        if "," in text and not _WITH_POINT.fullmatch(text):
            text = text.replace(".", "").replace(",", ".")
        number = super().__new__(cls, text.replace(",", "").replace(" ", "").replace("%", "e-2"))
        number._typed = typed
        return number

    def __str__(self) -> str:
        return self._typed

    def __reduce__(self) -> tuple[type["Numeral"], tuple[str]]:
        return Numeral, (self._typed,)

    def __eq__(self, other: object) -> bool:
        return self._typed == other if isinstance(other, str) else float(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other


def scalar(text: str) -> Any:
    """A plain number, true, false or null; anything else stays the text."""
    if text in _WORDS:
        return _WORDS[text]
    match = _NUMBER.fullmatch(text)
    if match is None:
        return text
    if match.lastindex is None and len(text.lstrip("-")) > _MOST_DIGITS:
        return text
    number = float(text) if match.lastindex else int(text)
    return number if str(number) == text else Numeral(text)


def cell_value(text: str, separator: str | None = None) -> Any:
    """As `scalar`, and also the numbers that a spreadsheet has formatted.

    Where the comma is the decimal mark, spreadsheets separate cells with semicolons.
    """
    bare = text.strip()
    if unclear := _UNCLEAR.fullmatch(bare):
        is_clear = separator == "," if unclear[1] == "," else separator != ";"
        if not is_clear:
            return text
    value = scalar(bare)
    if value is not bare:
        return value
    if (
        sum(map(str.isdigit, bare[:30])) <= _MOST_DIGITS
        and len(bare) < 30
        and (_WITH_POINT.fullmatch(shown := _narrow(bare)) or _WITH_COMMA.fullmatch(shown))
    ):
        return Numeral(bare)
    return text


def read_date(text: str, *, day_first: bool = False) -> datetime:
    """A date with its year, month and day, and perhaps a time. Raises ValueError for other text."""
    text = unicodedata.normalize("NFKC", text).strip()
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    from dateutil.parser import parse

    text = re.sub(r"\s*[年月]\s*", "-", text).replace("日", " ")
    day_first = day_first and not re.match(r"[0-9]{4}", text)
    # dateutil fills gaps from the default, so two defaults show up a date that is not whole.
    defaults = (datetime(2000, 1, 1), datetime(2004, 3, 3))
    with suppress(ArithmeticError):
        first, second = (parse(text, default=each, dayfirst=day_first) for each in defaults)
        if first == second:
            return first
    raise ValueError(f"{text!r} is not a whole date")


def clear_date(text: str) -> datetime | None:
    """None unless the text is one date whether days or months come first. No zone means local."""
    with suppress(ValueError, OverflowError, OSError):
        if (when := read_date(text)) == read_date(text, day_first=True):
            return when if when.tzinfo else when.astimezone()
    return None


def unix_nanoseconds(number: float) -> int | None:
    """Seconds, milliseconds, microseconds and nanoseconds of this century each have their size."""
    for scale in (10**9, 10**6, 10**3, 1):
        if 9e17 < number * scale < 5e18:
            return int(number * scale)
    return None


def _narrow(text: str) -> str:
    """Full-width digits, no-break spaces and the minus sign as ASCII."""
    return text if text.isascii() else text.translate(_NARROW)
