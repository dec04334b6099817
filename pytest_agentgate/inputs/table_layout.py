"""Finds how a table was saved: its encoding, its separator and the row that is its header."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.text_files import open_text, table_encoding

HEADER_WITHIN = 50
_SEPARATORS = ",\t;|，"
_HEAD = 1 << 16


class TableLayout(NamedTuple):
    # A Python codec. "utf-8-sig" stands for UTF-8 with or without a byte-order mark.
    encoding: str
    separator: str
    # The lines of the file above the header.
    skip_lines: int
    # The header's cells as typed; compare them through `name_key`.
    columns: list[str]


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What two spellings of a name share: "Order ID ", "order_id" and "orderId" are one."""
    return re.sub(r"[\s_\-*:\u200b\ufeff]", "", unicodedata.normalize("NFKC", name).casefold())


def table_layout(path: Path, expected: Iterable[str], encoding: str | None = None) -> TableLayout:
    """The layout of a CSV or TSV file, given the column names that it may have."""
    encoding = encoding or table_encoding(path)
    with open_text(path, encoding, newline="") as file:
        head = file.read(_HEAD)
    names = list(expected)
    # Excel reads a first line such as `sep=;`, and some exporters write it.
    declared = re.match(r'"?sep=([^"\r\n])', head)
    found = []
    for separator in declared[1] if declared else _SEPARATORS:
        reader = csv.reader(io.StringIO(head, newline=""), delimiter=separator)
        rows: list[list[str]] = []
        ends = [0]
        with suppress(csv.Error):
            for row in islice(reader, HEADER_WITHIN):
                rows.append([] if declared and not rows else row)
                ends.append(reader.line_num)
        if header := find_header(rows, names):
            index, hits = header
            layout = TableLayout(encoding, separator, ends[index], rows[index])
            found.append(((hits, _filled(rows[index])), layout))
    if not found:
        raise UsageError(f"{path} is empty; it needs a header row and a row of data")
    return max(found, key=lambda candidate: candidate[0])[1]


def find_header(rows: Sequence[Sequence[str]], expected: Iterable[str]) -> tuple[int, int] | None:
    """The index of the header among a table's first rows, and how many expected names it has."""
    keys = set(map(name_key, expected))
    widths = [_filled(row) for row in rows]
    if not any(widths):
        return None
    widest = max(widths)
    best, most = widths.index(widest), 0
    for index, row in enumerate(rows):
        hits = len(keys.intersection(name_key(cell.strip(' "')) for cell in row if len(cell) < 200))
        if hits > most:
            best, most = index, hits
        # Titles are narrower than the table, so what follows is data, whatever it says.
        if hits and widths[index] == widest:
            break
    return best, most


def _filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())
