"""What unquoted text means, in YAML and in a table's cells alike."""

import operator
import re
from collections.abc import Callable
from typing import Any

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


class Numeral(str):
    """A number that would not be written back as it was typed, such as `19.90` or `15%`.

    It may be a price or a version, so it stays the text and works as the number beside numbers.
    """

    __slots__ = ()
    __hash__ = str.__hash__

    @property
    def number(self) -> int | float:
        text = _narrow(self)
        if "," in text and not _WITH_POINT.fullmatch(text):
            text = text.replace(".", "").replace(",", ".")
        text = text.replace(",", "").replace(" ", "")
        if text.endswith("%"):
            return float(f"{text[:-1]}e-2")
        return int(text) if text.lstrip("-").isdecimal() else float(text)

    def __float__(self) -> float:
        return float(self.number)

    def __int__(self) -> int:
        return int(self.number)

    def __abs__(self) -> float:
        return abs(self.number)

    def __neg__(self) -> float:
        return -self.number

    def __round__(self, digits: int | None = None) -> float:
        return round(self.number, digits)


def _numeric(name: str, *, reflected: bool = False) -> Callable[[Numeral, Any], Any]:
    apply = getattr(operator, f"__{name}__")

    def method(self: Numeral, other: Any) -> Any:
        mine: Any = self.number
        if isinstance(other, Numeral) and name not in ("eq", "ne"):
            other = other.number
        elif isinstance(other, str):
            mine, other = str(self), str.__str__(other)
        return apply(other, mine) if reflected else apply(mine, other)

    return method


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Numeral, f"__{_name}__", _numeric(_name))
for _name in ("add", "sub", "mul", "truediv", "floordiv"):
    setattr(Numeral, f"__{_name}__", _numeric(_name))
    setattr(Numeral, f"__r{_name}__", _numeric(_name, reflected=True))


def scalar(text: str) -> Any:
    """A plain number, true, false or null; anything else stays the text."""
    if text in _WORDS:
        return _WORDS[text]
    match = _NUMBER.fullmatch(text)
    if match is None:
        return text
    if match.lastindex is None and len(text.lstrip("-")) > _MOST_DIGITS:
        return Numeral(text)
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
    if len(bare) < 30 and (
        _WITH_POINT.fullmatch(shown := _narrow(bare)) or _WITH_COMMA.fullmatch(shown)
    ):
        return Numeral(bare)
    return text


def _narrow(text: str) -> str:
    """Full-width digits, no-break spaces and the minus sign as ASCII."""
    return text if text.isascii() else text.translate(_NARROW)
