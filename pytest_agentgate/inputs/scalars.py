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
_GROUPED = r"-?[1-9][0-9]{0,2}(?:,[0-9]{3})+"
_THOUSANDS = re.compile(rf"{_GROUPED}(?:\.[0-9]+)?%?")
# How spreadsheets show numbers. "1,234" is left out: it is a thousand in some countries only.
_SHOWN = re.compile(
    rf"(?:-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?|{_GROUPED}(?:\.[0-9]+)?)(?<![0-9],[0-9]{{3}})%?"
    rf"|-?0,[0-9]+|{_GROUPED},[0-9]{{3}}"
)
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
        text = self.replace(",", "" if _THOUSANDS.fullmatch(self) else ".")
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


def cell_value(text: str) -> Any:
    """As `scalar`, and also the numbers that a spreadsheet has formatted."""
    bare = text.strip()
    value = scalar(bare)
    if value is not bare:
        return value
    return Numeral(bare) if len(bare) < 30 and _SHOWN.fullmatch(bare) else text
