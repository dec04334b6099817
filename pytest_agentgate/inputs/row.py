"""A row as it was read, and where from."""

from typing import Any, NamedTuple


class Row(NamedTuple):
    data: Any
    file: str | None = None
    line: int | None = None
    # Its position from 1, for messages about a row that has no line.
    number: int | None = None
    sheet: str | None = None
    # What its file says of all its rows.
    defaults: dict[str, Any] | None = None
    in_table: bool = False

    @property
    def place(self) -> str:
        if self.sheet:
            return f"{self.file}:{self.line} (sheet {self.sheet!r})"
        if self.line:
            return f"{self.file}:{self.line}"
        source = self.file or "the dataset"
        return f"{source}, row {self.number}" if self.number else source
