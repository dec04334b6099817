"""Numbers and days, however an export spells them. What is ambiguous is refused."""

import re
from collections.abc import Iterable
from datetime import date, datetime
from typing import NamedTuple

import polars as pl

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.extras.rollout.export import Export
from pytest_agentgate.inputs.values import read_date

MOST_DAYS = 2000
_NOTHING = ["null", "none", "nan", "na", "n/a", "#n/a", "\\n", "-", "--", "–", "—", "#div/0!"]
_NUMBERED_DAY = re.compile(r"(?i)(?:day|d|第)?[\s_]*(-?\d+(?:[.,]\d+)?)天?")
# Where a mark can only be the decimal one: it doesn't start a group of three, or ends the groups.
_DECIMAL = {
    mark: rf"[{mark}](\d{{1,2}}|\d{{4,}})(\D|$)|(^\D*0?|\d{{4}}|[{other}]\d{{3}})[{mark}]\d"
    for mark, other in ((".", ","), (",", "."))
}


def numbers(export: Export, frame: pl.DataFrame, key: str, decimal: str | None) -> pl.Series:
    cells = frame[key]
    values = cells.cast(pl.Float64, strict=False)
    if values.null_count() > cells.null_count() or decimal == "," or export.separator == ";":
        values = _spelt_numbers(export, frame, key, decimal)
    values = values.fill_nan(None)
    if (endless := cells.filter(values.abs() > 1e100)).len():
        raise export.refusal(frame, key, endless[0], "which is not finite; correct or empty it")
    return values


def _spelt_numbers(export: Export, frame: pl.DataFrame, key: str, decimal: str | None) -> pl.Series:
    cells = frame[key]
    text = cells.str.normalize("NFKC").str.to_lowercase()
    text = text.replace(dict.fromkeys(_NOTHING) | {"true": "1", "false": "0"})
    text = text.str.replace_all(r"[\s'’\p{Sc}元]", "").str.replace("−", "-")
    text = text.str.replace(r"^\((.*)\)$", "-${1}")
    if decimal is None:
        proven = [mark for mark, pattern in _DECIMAL.items() if text.str.contains(pattern).any()]
        # A comma-separated file is not one from a country of decimal commas.
        doubt = {",": None, ";": "[.,]"}.get(export.separator or "", ",")
        if len(proven) == 2:
            doubt = _DECIMAL[","]
        if len(proven) != 1 and doubt and (odd := cells.filter(text.str.contains(doubt))).len():
            problem = "whose decimal mark is unclear; pass --decimal . or --decimal ,"
            raise export.refusal(frame, key, odd[0], problem)
        decimal = proven[0] if proven else "."
    grouping = "," if decimal == "." else "."
    text = text.str.replace_all(rf"[{grouping}](\d{{3}})\b", "${1}")
    if decimal == ",":
        # A point that is left over is no group mark, and must not pass for a decimal one.
        text = text.str.replace(".", "?", literal=True).str.replace(",", ".")
    values = text.str.strip_suffix("%").cast(pl.Float64, strict=False)
    if (bad := cells.filter(values.is_null() & text.is_not_null())).len():
        raise export.refusal(frame, key, bad[0], "which is not a number; correct or empty it")
    return values / (1 + 99 * text.str.ends_with("%").cast(pl.Float64))


class Day(NamedTuple):
    # A date's ordinal, or the day's own number.
    position: float
    label: str


def read_day(text: str, day_format: str | None = None, *, day_first: bool = False) -> Day:
    """Raises ValueError for what is no day."""
    if day_format:
        return _dated(datetime.strptime(text, day_format))
    if (match := _NUMBERED_DAY.fullmatch(text)) and not re.fullmatch(r"(19|20)\d{6}", text):
        number = round(float(match[1].replace(",", ".")), 6)
        return Day(number, f"{number:.15g}")
    return _dated(read_date(text, day_first=day_first))


def _dated(day: date) -> Day:
    return Day(day.toordinal(), f"{day:%Y-%m-%d}")


def days_of(
    export: Export, frame: pl.DataFrame, key: str, day_format: str | None
) -> dict[str, Day]:
    """The day that each distinct cell spells."""
    texts = frame[key].unique(maintain_order=True).to_list()
    if len(texts) > MOST_DAYS:
        raise UsageError(
            f"{export.path} has {len(texts):,} different values of {export.name(key)}, and the "
            f"limit is {MOST_DAYS:,}; give each row its day, without the time"
        )
    month_first, day_first = {}, {}
    for text in texts:
        try:
            month_first[text] = read_day(text, day_format)
            day_first[text] = read_day(text, day_format, day_first=True)
        except (ValueError, OverflowError, re.error):
            problem = "which is no date or day number; correct it or pass --day-format"
            raise export.refusal(frame, key, text, problem) from None
    if len({is_date(day) for day in month_first.values()}) > 1:
        odd = next(text for text, day in month_first.items() if not is_date(day))
        raise export.refusal(frame, key, odd, "but other rows have dates; use one or the other")
    if unclear := [text for text in texts if month_first[text] != day_first[text]]:
        orders = set(_proven_orders(texts))
        if len(orders) != 1:
            problem = "which reads two ways; pass --day-format, such as %d/%m/%Y or %m/%d/%Y"
            raise export.refusal(frame, key, unclear[0], problem)
        return day_first if orders == {"day first"} else month_first
    return month_first


def is_date(day: Day) -> bool:
    return day.label.count("-") == 2


def _proven_orders(texts: Iterable[str]) -> Iterable[str]:
    for text in texts:
        if match := re.match(r"(\d\d?)\D(\d\d?)\D", text):
            if int(match[1]) > 12:
                yield "day first"
            if int(match[2]) > 12:
                yield "month first"
