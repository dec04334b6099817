"""Rows from CSV and TSV files, and the meaning of any table's cells."""

import csv
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.limits import MAX_LINE
from pytest_agentgate.inputs.row import Row
from pytest_agentgate.inputs.table_layout import name_key, table_layout
from pytest_agentgate.inputs.text_files import lines_of, open_text, refuse_merge_conflict
from pytest_agentgate.inputs.values import Numeral, cell_value

# The columns that a caller knows, by `name_key`, and the field that each one stands for.
Columns = Mapping[str, str]
_TEXT_FIELDS = frozenset({"id", "input", "output", "chosen", "rejected", "tags", "skip", "xfail"})
# A column is one of numbers if it has at least this many, and this share of its filled cells.
_LEAST_NUMBERS, _NUMBER_SHARE = 2, 0.6
_MOST_NAMED = 5
# Digits with at most a short sign or unit beside them: ¥120, 120元, '120, 1 20, 12O.
_NEARLY_NUMBER = re.compile(r"\W{0,3}(?!0\d)\d[\d\s.,'，]{0,13}\D{0,4}")


class CellWarning(UserWarning):
    """A cell was read, and probably not as its author meant."""


def csv_rows(
    path: Path, columns: Columns, encoding: str | None, *, as_typed: bool = False
) -> Iterator[Row]:
    layout = table_layout(path, columns, encoding)
    # The default is too small for a transcript in a cell. It is one setting for the process.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    padded = len(layout.columns) > 1 and all(name[:1] in " " for name in layout.columns[1:])
    with open_text(path, layout.encoding, newline="") as file:
        reader = csv.reader(
            islice(lines_of(file, path), layout.skip_lines, None),
            delimiter=layout.separator,
            skipinitialspace=padded,
            strict=True,
        )

        def numbered() -> Iterator[tuple[int, list[str]]]:
            line = layout.skip_lines + 1
            try:
                for cells in reader:
                    if len(cells) == 1 and cells[0].startswith("<<<<<<< ") and "\n" not in cells[0]:
                        refuse_merge_conflict(cells[0], path, line)
                    yield line, cells
                    line = layout.skip_lines + reader.line_num + 1
            except csv.Error as error:
                raise UsageError(
                    f"{path}:{line}: broken quoting ({error}); close each quoted cell, "
                    'and write a " inside it as ""'
                ) from None

        yield from table_rows(
            numbered(), columns, path, separator=layout.separator, as_typed=as_typed
        )


def table_rows(
    rows: Iterable[tuple[int, Sequence[str]]],
    columns: Columns,
    path: Path,
    *,
    sheet: str | None = None,
    separator: str | None = None,
    as_typed: bool = False,
) -> Iterator[Row]:
    """The data under a header, from rows of text with their lines. The header comes first.

    With `as_typed`, and in promptfoo's tables, whose cells are all text, no cell is interpreted.
    """
    rows = iter(rows)
    line, header = next(rows)
    file = str(path)
    names = _names(header, Row(None, file, line, sheet=sheet).place)
    fields = [columns.get(name_key(name)) for name in names]
    as_typed = as_typed or any(name.startswith("__expected") for name in names)
    numbers = _NumberColumns()
    for line, cells in rows:
        # Tables that were joined repeat their header.
        if cells == header or not "".join(cells).strip():
            continue
        if sheet is None and "".join(cells[len(names) :]).strip():
            raise UsageError(
                f"{file}:{line}: {len(cells)} cells under a header of {len(names)}; "
                "name every column, and quote text that holds the separator"
            )
        data = {
            name: (text or None) if as_typed else _cell(text, field, separator)
            for name, field, text in zip_longest(names, fields, cells, fillvalue="")
            if name
        }
        row = Row(data, file, line, sheet=sheet, in_table=True)
        numbers.count(row)
        yield row
    numbers.warn()


class _NumberColumns:
    """Finds the cells that stayed text in a column of numbers, such as `¥120` among prices."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = defaultdict(int)
        self._texts: dict[str, int] = defaultdict(int)
        self._suspects: dict[str, list[Row]] = defaultdict(list)

    def count(self, row: Row) -> None:
        for name, value in row.data.items():
            if type(value) is str:
                self._texts[name] += 1
                if len(self._suspects[name]) < _MOST_NAMED and _NEARLY_NUMBER.fullmatch(value):
                    self._suspects[name].append(row)
            elif type(value) in (int, float, Numeral):
                self._numbers[name] += 1

    def warn(self) -> None:
        for name, count in self._numbers.items():
            if count < max(_LEAST_NUMBERS, _NUMBER_SHARE * (count + self._texts[name])):
                continue
            for row in self._suspects[name]:
                warnings.warn(
                    f"{row.place}: the cell under {name!r} is the text {row.data[name]!r}, where "
                    f"{count} others are numbers; write the number alone, such as 1250.5",
                    CellWarning,
                    stacklevel=1,
                )


def _names(header: Sequence[str], place: str) -> list[str]:
    names = [cell.strip() for cell in header]
    while names and not names[-1]:
        names.pop()
    seen: dict[str, str] = {}
    for name in filter(None, names):
        # promptfoo's `__expected` is not the column `expected`.
        if (key := name if name.startswith("__") else name_key(name)) in seen:
            raise UsageError(
                f"{place}: the columns {seen[key]!r} and {name!r} have the same name; rename one, "
                "or add a header row if there is none"
            )
        seen[key] = name
    return names


def _cell(text: str, field: str | None, separator: str | None) -> Any:
    if not text or text.isspace():
        return None
    value = structured(text)
    if value is text and "\xa0" in text:
        # JSON that was copied from a web page has no-break spaces between its parts.
        value = text if isinstance(pasted := structured(text.replace("\xa0", " ")), str) else pasted
    if field not in _TEXT_FIELDS or (field == "tags" and value is not text):
        return cell_value(text, separator) if value is text else value
    # Only a list of messages, or an input with fields, is more than the text that was typed.
    is_messages = value and isinstance(value, list) and all(isinstance(m, dict) for m in value)
    return value if is_messages or (field == "input" and isinstance(value, dict)) else text
