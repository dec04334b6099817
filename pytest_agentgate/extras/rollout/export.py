"""A warehouse's export as columns of text, found by name however they are spelt."""

import io
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.text import clip, listed
from pytest_agentgate.inputs.files import read_rows
from pytest_agentgate.inputs.table_layout import name_key, table_layout
from pytest_agentgate.inputs.text_files import UTF8, open_text, reading

LINE = "line"
_DELIMITED = (".csv", ".tsv", ".txt")


class Export:
    """Columns are addressed by position, so that no header is ever read as a pattern."""

    def __init__(self, path: Path, expected: Iterable[str]) -> None:
        self.path = path
        self.separator: str | None = None
        if path.suffix.lower() in _DELIMITED:
            self.names, self._rows = self._delimited(expected)
        else:
            self.names, self._rows = self._records(expected)

    def find(self, *names: str) -> str | None:
        """The key of the first of these columns that the file has."""
        for name in names:
            found = [i for i, have in enumerate(self.names) if name_key(have) == name_key(name)]
            if len(found) > 1:
                raise UsageError(f"{self.path} has two columns named {name!r}; rename one")
            if found:
                return str(found[0])
        return None

    def require(self, name: str, remedy: str = "") -> str:
        if (key := self.find(name)) is None:
            hint = suggestion(name, filter(None, self.names))
            raise UsageError(f"{self.path} has no column {name!r}; {hint}{remedy}")
        return key

    def name(self, key: str) -> str:
        return self.names[int(key)]

    def read(self, keys: Iterable[str], where: dict[str, str]) -> pl.DataFrame:
        """These columns, trimmed and with empty cells as null, beside each row's line."""
        filters = {self.require(name): value for name, value in where.items()}
        wanted = list(dict.fromkeys([*keys, *filters]))
        beyond = str(len(self.names))
        cells = [pl.col(key).str.strip_chars().replace("", None) for key in (*wanted, beyond)]
        try:
            frame = self._rows.select(LINE, *cells).collect()
        except pl.exceptions.PolarsError as error:
            cause = clip(str(error).partition("\n")[0])
            raise UsageError(
                f"{self.path} is not a whole table ({cause}); export it again"
            ) from None
        if long := frame.filter(pl.col(beyond).is_not_null())[LINE].head(1).to_list():
            raise UsageError(
                f"{self.path}, line {long[0]}: more cells than the header has; "
                "put quotes round a value that holds the separator"
            )
        frame = frame.drop(beyond).filter(pl.any_horizontal(pl.col(wanted).is_not_null()))
        if frame.is_empty():
            raise UsageError(f"{self.path} has no rows below its header; export it again")
        for key, value in filters.items():
            kept = frame.filter(pl.col(key) == value)
            if kept.is_empty():
                seen = listed(frame[key].drop_nulls().unique(maintain_order=True).to_list())
                raise UsageError(
                    f"{self.path} has no row where {self.name(key)} is {value!r}; it has {seen}"
                )
            frame = kept
        return frame

    def refusal(self, frame: pl.DataFrame, key: str, value: str, problem: str) -> UsageError:
        line = frame.filter(pl.col(key) == value)[LINE][0]
        return UsageError(
            f"{self.path}, line {line}: {self.name(key)} is {clip(value, 60)!r}, {problem}"
        )

    def _delimited(self, expected: Iterable[str]) -> tuple[list[str], pl.LazyFrame]:
        layout = table_layout(self.path, expected)
        separator = self.separator = layout.separator
        with reading(self.path):
            data = self.path.read_bytes()
        if layout.encoding != UTF8 or not separator.isascii() or b"\n" not in data:
            with open_text(self.path, layout.encoding) as file:
                text = file.read()
            if not separator.isascii():
                text, separator = text.replace(separator, ","), ","
            data = text.encode()
        # The header is replaced by positions, with one more to catch rows that are too long.
        header = separator.join(map(str, range(len(layout.columns) + 1))) + "\n"
        above = layout.skip_lines + 1 + sum(name.count("\n") for name in layout.columns)
        body = io.BytesIO(data)
        for _ in range(above):
            body.readline()
        rows = pl.scan_csv(
            header.encode() + body.read(),
            separator=separator,
            infer_schema=False,
            truncate_ragged_lines=True,
        )
        return [name.strip() for name in layout.columns], rows.with_row_index(LINE, above + 1)

    def _records(self, expected: Iterable[str]) -> tuple[list[str], pl.LazyFrame]:
        columns: dict[str, list[str | None]] = {}
        lines: list[int] = []
        # As ids, a workbook's cells stay the text that was typed.
        known = dict.fromkeys(map(name_key, expected), "id")
        for index, row in enumerate(read_rows(self.path, known)):
            lines.append(row.line or index + 1)
            if not isinstance(row.data, dict):
                raise UsageError(f"{self.path}, line {lines[-1]}: give each row as an object")
            for name, value in row.data.items():
                cells = columns.setdefault(str(name), [])
                if len(cells) < index:
                    cells += [None] * (index - len(cells))
                cells.append(
                    as_text(value) if isinstance(value, dict | list | None) else str(value)
                )
        if not lines:
            raise UsageError(f"{self.path} has no rows; export it again")
        series = [
            pl.Series(str(position), cells + [None] * (len(lines) - len(cells)), pl.String)
            for position, cells in enumerate([*columns.values(), []])
        ]
        return list(columns), pl.LazyFrame([pl.Series(LINE, lines), *series])
