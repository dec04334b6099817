"""A dataset that gains rows, and keeps every byte that it had."""

import shutil
import tempfile
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.row_files import (
    csv_line,
    json_insertion,
    without_formula,
    yaml_insertion,
)
from pytest_agentgate.common.secrets import redact, safe_json
from pytest_agentgate.common.storage import replacing
from pytest_agentgate.inputs.dataset import DatasetSpec, iter_cases
from pytest_agentgate.inputs.fields import KIND_HINTS
from pytest_agentgate.inputs.identity import texts_in
from pytest_agentgate.inputs.json_files import holds_lines
from pytest_agentgate.inputs.mapping import FieldMap
from pytest_agentgate.inputs.table_layout import TableLayout, name_key, table_layout
from pytest_agentgate.inputs.text_files import UTF8, encoding_of, reading
from pytest_agentgate.model.case import Case

_TABLES = {".csv": ",", ".tsv": "\t"}
_SUFFIXES = (".yaml", ".yml", ".jsonl", ".ndjson", ".json", *_TABLES)


class BadCaseFile:
    def __init__(self, path: Path, fields: Mapping[str, str | None]) -> None:
        """`fields` are the dataset's own names for the standard ones."""
        self._path, self._suffix = path, path.suffix.lower()
        if self._suffix not in _SUFFIXES:
            raise UsageError(f"cannot add rows to {path}; name a {', '.join(_SUFFIXES)} file")
        self._fields = dict(fields)
        with reading(path):
            self._before = path.read_bytes() if path.exists() else b""
        self._is_blank = not self._before.removeprefix(BOM_UTF8).strip()
        self._old = [] if self._is_blank else self._cases(path)
        self._ids = {case.id for case in self._old}
        self._questions = {_question(case.input, case) for case in self._old}
        # A row that somebody has reworded since still says what it first asked.
        self._questions |= {str(case.get("source.asked")) for case in self._old}
        self.rows: list[dict[str, Any]] = []

    def add(self, row: dict[str, Any]) -> bool:
        """Unless the same is asked already, whatever the case of letters and the spacing."""
        question = _question(row.get("input"), row)
        if question in self._questions:
            return False
        while row["id"] in self._ids:
            row["id"] += f"-{question[:6]}"
        row["source"]["asked"] = question
        self._questions.add(question)
        self._ids.add(row["id"])
        self.rows.append(row)
        return True

    def save(self, *, dry_run: bool) -> list[str]:
        """Returns notes on what had no place in the file."""
        notes: list[str] = []
        content = self._with_rows(notes)
        self._check(content)
        if not dry_run:
            with replacing(self._path) as file:
                file.buffer.write(content)
                if self._path.exists():
                    shutil.copymode(self._path, file.name)
        return notes

    def _cases(self, path: Path) -> list[Case]:
        return list(iter_cases(DatasetSpec(source=path, fields=self._fields), Path()))

    def _with_rows(self, notes: list[str]) -> bytes:
        layout, encoding = None, UTF8
        if not self._is_blank and self._suffix in _TABLES:
            layout = table_layout(self._path, FieldMap(self._fields).columns)
            encoding = layout.encoding
        elif not self._is_blank:
            encoding = encoding_of(self._path)
        codec = _exact_codec(encoding, self._before)
        text = self._before.decode(codec)
        rows = [{self._fields.get(k) or k: v for k, v in row.items()} for row in self.rows]
        if self._suffix in _TABLES:
            place, added = len(text), "".join(self._table_lines(layout, text, notes))
        elif self._suffix in (".yaml", ".yml"):
            place, added = yaml_insertion(text, rows)
        else:
            is_array = self._suffix == ".json" if self._is_blank else not holds_lines(self._path)
            place, added = json_insertion(text, rows, as_lines=not is_array)
        if "\r\n" in text and self._suffix not in _TABLES:
            added = added.replace("\n", "\r\n")
        try:
            return (text[:place] + added + text[place:]).encode(codec)
        except UnicodeEncodeError:
            raise UsageError(
                f"{self._path} is in {codec}, which cannot hold the new text; save it as UTF-8"
            ) from None

    def _table_lines(
        self, layout: TableLayout | None, text: str, notes: list[str]
    ) -> Iterator[str]:
        ending = "\r\n" if "\r\n" in text or not layout else "\n"
        separator = layout.separator if layout else _TABLES[self._suffix]
        names = list(dict.fromkeys(key for row in self.rows for key in row))
        if layout is None:
            # The mark makes Excel read it as UTF-8.
            header = [self._fields.get(name) or name for name in names]
            mark = "" if text else "\ufeff"
            yield mark + csv_line(header, separator) + ending
            places = {name: place for place, name in enumerate(names)}
        else:
            if not text.endswith(("\n", "\r")):
                yield ending
            header, places = layout.columns, self._places(layout.columns, names)
        if lost := [name for name in names if name not in {*places, "kind", "source"}]:
            notes.append(f"{self._path.name} has no column for: {', '.join(lost)}")
        for row in self.rows:
            cells, tags = [""] * len(header), list(row.get("tags", ()))
            if "kind" not in places:
                tags.append(row["kind"])
            if "source" not in places:
                tags.append(f"source:{row['source']['id']}")
            for name, value in (row | {"tags": ", ".join(tags)}).items():
                if name in places:
                    cells[places[name]] = _cell(value)
            yield csv_line(cells, separator) + ending

    def _places(self, header: list[str], names: list[str]) -> dict[str, int]:
        known = FieldMap(self._fields).columns | {name_key(name): name for name in names}
        found = [known.get(name_key(column)) for column in header]
        if "kind" not in found:
            hints = [column.strip() in KIND_HINTS for column in header]
            found = ["kind" if hint else name for hint, name in zip(hints, found, strict=True)]
        places = {name: found.index(name) for name in found if name}
        lacking: list[str] = [name for name in ("input", "turns", "user") if name in names]
        if "tags" not in places:
            lacking += ["kind", "source"]
        if lacking := [name for name in lacking if name not in places]:
            raise UsageError(
                f"{self._path} has no column for {' or '.join(lacking)}; add that to its header, "
                "or name another file"
            )
        return places

    def _check(self, content: bytes) -> None:
        """The file is replaced only by one that reads as the old cases and then the new."""
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, f"draft{self._suffix}")
            draft.write_bytes(content)
            try:
                cases = self._cases(draft)
            except UsageError:
                cases = []
        old, new = cases[: len(self._old)], cases[len(self._old) :]
        kept = [(c.id, c.content) for c in old] == [(c.id, c.content) for c in self._old]
        if not kept or [case.kind for case in new] != ["bad_case"] * len(self.rows):
            raise UsageError(
                f"{self._path} is laid out so that rows cannot be added without rewriting it; "
                "end it with a plain list of cases and a line break, or name another file"
            )


def _question(asked: Any, row: Any) -> str:
    texts = texts_in([asked, row.get("turns"), row.get("user")])
    return digest([redact(text).casefold().split() for text in texts])


def _exact_codec(encoding: str, content: bytes) -> str:
    """One that neither drops nor adds a byte-order mark."""
    if encoding.lower() == "utf-16":
        return "utf-16-le" if content.startswith(b"\xff\xfe") else "utf-16-be"
    return encoding.lower().removesuffix("-sig")


def _cell(value: Any) -> str:
    """After a space, a spreadsheet takes `=1+1` for text, and the agent sees next to no change."""
    return without_formula(redact(value), " ") if isinstance(value, str) else safe_json(value)
