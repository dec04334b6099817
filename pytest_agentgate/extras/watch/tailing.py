"""Follows files that grow, rotate or are cut short.

A cursor belongs to a file, not to its name. Where in doubt a file is read again from its start:
the store knows which traces it has had.
"""

import glob
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.extras.watch.store import Arrival, Cursor, Store, span_arrivals
from pytest_agentgate.inputs.dataset import DatasetSpec
from pytest_agentgate.inputs.files import SUFFIXES, read_rows
from pytest_agentgate.inputs.json_files import parse_json
from pytest_agentgate.inputs.limits import MAX_LINE, MB, too_large
from pytest_agentgate.inputs.mapping import FieldMap
from pytest_agentgate.inputs.traces import flatten, is_spans
from pytest_agentgate.traffic.stored import JSON_SUFFIXES

_STEP = 1 * MB
_MARKED = 512
_PACKED = (".gz", ".zst", ".bz2", ".xz", ".zip")
_NO_TRACES = {"resourceLogs", "resourceMetrics"}
# Seconds for which a document that does not parse is taken to be half written.
_WRITING_TIME = 10


class Tailer:
    def __init__(self, traces: DatasetSpec, base: Path, store: Store) -> None:
        self._patterns: list[str] = traces.source
        self._base, self._store = base, store
        self._fields = FieldMap(traces.fields, recorded=True)
        self._cursors = store.cursors()
        # The size and time of each file when it had nothing more to give.
        self._exhausted: dict[str, tuple[int, int]] = {}
        self._began = store.fact("began") or time.time()
        store.note(began=self._began)
        for pattern in self._patterns:
            if (suffix := Path(pattern).suffix.lower()) in _PACKED or (
                suffix in SUFFIXES and suffix not in JSON_SUFFIXES
            ):
                raise UsageError(f"only JSON files can be followed, not {pattern}; use `eval`")

    def unmatched(self) -> list[str]:
        return [pattern for pattern in self._patterns if not any(self._matches(pattern))]

    def poll(self) -> bool:
        """Store a step's worth of what is new. Returns whether that may have left some unread."""
        budget = _STEP
        for inode, (path, stat) in self._files().items():
            state = stat.st_size, stat.st_mtime_ns
            if self._exhausted.get(inode) == state:
                continue
            try:
                with path.open("rb") as file:
                    # It may have been rotated since it was listed.
                    if _inode(os.fstat(file.fileno())) == inode:
                        budget -= self._read(file, path, inode, state)
            except FileNotFoundError:
                continue
            except OSError as error:
                raise UsageError(f"cannot read {path}: {error.strerror}") from None
            if budget <= 0:
                return True
        return False

    def _matches(self, pattern: str) -> Iterator[Path]:
        path = self._base / pattern
        if path.is_dir():
            found = [each for each in path.iterdir() if each.suffix.lower() in JSON_SUFFIXES]
        elif path.exists():
            found = [path]
        else:
            names = glob.glob(pattern, root_dir=self._base, recursive=True)
            found = [self._base / name for name in names if not name.endswith(_PACKED)]
        own = self._store.folder
        return (each for each in found if each.parent != own and not each.name.startswith("."))

    def _files(self) -> dict[str, tuple[Path, os.stat_result]]:
        """By inode, the oldest first: the named files, and what a rotation has made of them."""
        named = {path for pattern in self._patterns for path in self._matches(pattern)}
        followed = named | {Path(cursor.path) for cursor in self._cursors.values()}
        followed |= {self._base / pattern for pattern in self._patterns}
        found = {}
        for folder in {path.parent for path in followed}:
            for path in folder.glob("*"):
                # It may vanish meanwhile, or be somebody else's.
                with suppress(OSError):
                    stat = path.stat()
                    cursor = self._cursors.get(_inode(stat))
                    rotated = stat.st_mtime >= self._began and _before_rotation(path) in followed
                    wanted = path in named or rotated or (cursor and _is_renamed(path, cursor))
                    if wanted and S_ISREG(stat.st_mode):
                        found[_inode(stat)] = path, stat
        for inode in self._cursors.keys() - found.keys():
            self._store.drop_cursor(inode)
            del self._cursors[inode]
            self._exhausted.pop(inode, None)
        return dict(sorted(found.items(), key=lambda item: item[1][1].st_mtime_ns))

    def _read(self, file: BinaryIO, path: Path, inode: str, state: tuple[int, int]) -> int:
        start = self._cursors.get(inode)
        if start is None or start.mark != _mark(file, start.offset):
            start = Cursor(inode, str(path))
        file.seek(0)
        head = file.readline(_MARKED).lstrip(b"\xef\xbb\xbf")
        offset, line, arrivals = start.offset, start.line, list[Arrival]()
        if head.strip() == b"{" or head.startswith(b"["):
            if offset < state[0]:
                if (whole := self._document(path, state)) is None:
                    return 0
                offset, arrivals = state[0], whole
        else:
            file.seek(offset)
            while offset - start.offset < _STEP and (data := file.readline(MAX_LINE)):
                if (read := self._line(file, data, path, line + 1, (head, offset))) is None:
                    break
                arrivals += read
                offset = file.tell()
                if data.endswith(b"\n") or len(data) == MAX_LINE:
                    line += 1
        if offset == start.offset:
            self._exhausted[inode] = state
        elif not start.offset or start.mark == _mark(file, start.offset):
            cursor = Cursor(inode, str(path), offset, line, _mark(file, offset))
            self._store.add(arrivals, cursor)
            self._cursors[inode] = cursor
        return offset - start.offset

    def _line(
        self, file: BinaryIO, data: bytes, path: Path, line: int, place: Any
    ) -> list[Arrival] | None:
        """None for a line that is still being written."""
        last = data
        while len(last) == MAX_LINE and not last.endswith(b"\n"):
            last = file.readline(MAX_LINE)
        try:
            if len(data) == MAX_LINE:
                raise too_large(f"{path}:{line}", "the line", MAX_LINE, "export smaller batches")
            # A writer that does not append leaves zeros before its line in a truncated file.
            text = data.decode(errors="replace").lstrip("\0\ufeff").strip()
            value = parse_json(text, path, line) if text else {}
            ended = isinstance(value, dict) or last.endswith(b"\n")
            return self._arrivals(value, path, line, place) if ended else None
        except UsageError as error:
            if not last.endswith(b"\n"):
                return None
            key = sha256(repr(place).encode() + data).hexdigest()[:32]
            return [Arrival.single(key, "unreadable", str(error), str(path), line)]

    def _document(self, path: Path, state: tuple[int, int]) -> list[Arrival] | None:
        """A file that is one JSON value, such as a saved trace. None while it is being written."""
        try:
            return [
                arrival
                for row in read_rows(path)
                for arrival in self._arrivals(row.data, path, row.line, (path.name, row.number))
            ]
        except UsageError as error:
            if time.time() - state[1] / 1e9 < _WRITING_TIME:
                return None
            key = digest(path.name, state, length=32)
            return [Arrival.single(key, "unreadable", str(error), str(path), None)]

    def _arrivals(self, value: Any, path: Path, line: int | None, place: Any) -> list[Arrival]:
        is_mapping = isinstance(value, dict)
        if is_mapping and value.keys() <= _NO_TRACES:
            return []
        if is_spans(value) and not (
            is_mapping and "name" not in value and self._fields.is_row(value)
        ):
            return span_arrivals(flatten(value), str(path), line)
        # Without an id, only its place tells a row from an equal one.
        has_id = is_mapping and "id" in self._fields.apply(value).values
        key = digest(value, None if has_id else repr(place), length=32)
        return [Arrival.single(key, "row" if has_id else "row without id", value, str(path), line)]


def _inode(stat: os.stat_result) -> str:
    return f"{stat.st_dev}:{stat.st_ino}"


def _mark(file: BinaryIO, offset: int) -> str:
    size = min(offset, _MARKED)
    file.seek(0)
    head = file.read(size)
    file.seek(offset - size)
    return sha256(head + file.read(size)).hexdigest()


def _is_renamed(path: Path, cursor: Cursor) -> bool:
    """Not merely another file that was given a deleted one's inode."""
    with path.open("rb") as file:
        return _mark(file, cursor.offset) == cursor.mark


def _before_rotation(path: Path) -> Path | None:
    """`a.jsonl` for logrotate's `a.jsonl.1` or the collector's `a-2027-01-31T08-00-00.jsonl`."""
    match = re.fullmatch(r"(.+?\.[a-z]\w*)[.-]\d[\d_T.-]*()", path.name) or re.fullmatch(
        r"(.+?)[._-]\d{4}-?\d\d-?\d\d[\w.-]*(\.(?:json|jsonl|ndjson|log))", path.name
    )
    return path.with_name(match[1] + match[2]) if match else None
