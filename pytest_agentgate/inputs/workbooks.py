"""Rows from the sheets of an .xlsx workbook."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from datetime import date, datetime, time
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.limits import MAX_CELLS, MAX_UNPACKED, too_large
from pytest_agentgate.inputs.row import Row
from pytest_agentgate.inputs.table_layout import HEADER_WITHIN, find_header
from pytest_agentgate.inputs.tables import Columns, table_rows
from pytest_agentgate.inputs.text_files import reading

_FILLED_CELL = re.compile(rb"""\sr=["']([A-Za-z]{1,9})([0-9]{1,12})["'][^<>]*(?<!/)>""")
_SHARED_TEXT = re.compile(rb"""\st=["']s["'][^<>]*>\s*<[\w:]*v>([0-9]{1,12})""")
_SPLIT = "split the workbook, or use JSONL"


def workbook_rows(path: Path, columns: Columns) -> Iterator[Row]:
    """The rows of each visible sheet that holds cases. Covers and notes are passed over."""
    tables = []
    for sheet in _sheets(path):
        grid = _grid(sheet)
        head = [[str(cell) for cell in row] for row in grid[:HEADER_WITHIN]]
        if header := find_header(head, columns):
            index, hits = header
            # Notes often list the field names down a column, under a header of their own.
            holds_cases = hits > 1 or (hits == 1 and not any(map(any, head[:index])))
            tables.append((holds_cases, hits, sheet, grid, index))
    chosen = [table for table in tables if table[0]]
    for *_, sheet, grid, index in chosen or sorted(tables, key=lambda table: -table[1])[:1]:
        above = sheet.start[0] if sheet.start else 0
        texts = (
            (line, [_text(cell, path, line, sheet.name) for cell in row])
            for line, row in islice(enumerate(grid, above + 1), index, None)
        )
        yield from table_rows(texts, columns, path, sheet=sheet.name)


def _sheets(path: Path) -> list[CalamineSheet]:
    try:
        with reading(path):
            _check_size(path)
            with CalamineWorkbook.from_path(path) as book:
                return [
                    book.get_sheet_by_name(about.name, load_merged_cells=True)
                    for about in book.sheets_metadata
                    if about.visible == SheetVisibleEnum.Visible
                    and about.typ == SheetTypeEnum.WorkSheet
                ]
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        ValueError,
    ) as error:
        raise UsageError(
            f"{path} is not a readable workbook ({error}); save it as .xlsx, with no password"
        ) from None


def _check_size(path: Path) -> None:
    """calamine fills a sheet's whole rectangle, and copies a shared text into each of its cells."""
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        size = sum(part.file_size for part in parts)
        if size > MAX_UNPACKED:
            raise too_large(path, "the unpacked workbook", MAX_UNPACKED, _SPLIT)
        lengths: list[int] = []
        area = 0
        for part in sorted(parts, key=lambda part: "sharedstrings" not in part.filename.lower()):
            with archive.open(part) as file:
                xml = file.read(part.file_size)
            if "sharedstrings" in part.filename.lower():
                lengths = list(map(len, re.split(rb"</[\w:]*si>|<[\w:]*si\s*/>", xml)))
            elif b"sheetData" in xml:
                area += _area(xml)
                used = (int(match[1]) for match in _SHARED_TEXT.finditer(xml))
                size += sum(lengths[index] for index in used if index < len(lengths))
    if size > MAX_UNPACKED:
        raise too_large(path, "the text of all cells", MAX_UNPACKED, _SPLIT)
    if area > MAX_CELLS:
        raise UsageError(
            f"{path}: the sheets span {area:,} cells, over the limit of {MAX_CELLS:,}; "
            f"delete stray cells far from the table, {_SPLIT}"
        )


def _area(xml: bytes) -> int:
    columns, height = set(), 0
    for match in _FILLED_CELL.finditer(xml):
        columns.add(match[1])
        height = max(height, int(match[2]))
    numbers = (reduce(lambda n, letter: 26 * n + letter - 64, name.upper(), 0) for name in columns)
    return height * max(numbers, default=0)


def _grid(sheet: CalamineSheet) -> list[list[Any]]:
    """The cells, with one that is merged down several rows standing in each of them."""
    grid: list[list[Any]] = sheet.to_python(preserve_errors=True)
    top, left = sheet.start or (0, 0)
    for (first, column), (last, _) in sheet.merged_cell_ranges:
        if 0 <= first - top < len(grid) and 0 <= column - left < len(grid[0]):
            for row in grid[first - top + 1 : last - top + 1]:
                row[column - left] = grid[first - top][column - left]
    return grid


def _text(cell: Any, path: Path, line: int, sheet: str) -> str:
    """The cell as it would be typed, so that a workbook reads as its CSV does."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, CellError):
        problem = f"a cell holds the error {cell.value}; correct its formula"
    elif isinstance(cell, bool):
        return str(cell).lower()
    elif isinstance(cell, int | float):
        if abs(cell) < 1e15:
            # A spreadsheet shows 15 digits, which hides the noise in a formula's result.
            return f"{cell:.15g}"
        problem = f"{cell:.0f} has lost digits as a number; format the cell as text and retype it"
    elif isinstance(cell, datetime) and cell.time() == time():
        return cell.date().isoformat()
    elif isinstance(cell, time) and not cell.second:
        return cell.isoformat("minutes")
    else:
        return cell.isoformat() if isinstance(cell, date | time) else str(cell)
    raise UsageError(f"{Row(None, str(path), line, sheet=sheet).place}: {problem}")
