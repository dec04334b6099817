"""`cases.jsonl` while a run writes it."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from pytest_agentgate.common.storage import replacing, unwritable

Key = tuple[str, str]


class CaseLog:
    """Appends a line as each case ends. A write that fails leaves only whole lines behind."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offsets: dict[Key, int] = {}
        self._lines = 0
        self._size = 0
        self._file = path.open("wb", buffering=0)

    def append(self, key: Key, line: str) -> None:
        data = f"{line}\n".encode()
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            with contextlib.suppress(OSError):
                self._file.truncate(self._size)
                self._file.seek(self._size)
            raise unwritable(self._path, error) from None
        self._offsets[key] = self._size
        self._size += len(data)
        self._lines += 1

    def move(self, path: Path) -> None:
        self._file.close()
        self._path = self._path.replace(path)
        self._file = path.open("ab", buffering=0)

    def close(self, order: Iterable[Key] = ()) -> None:
        """Leave one line per case: those in `order` first, whatever order they ended in."""
        if self._file.closed:
            return
        self._file.close()
        keys = dict.fromkeys([*(key for key in order if key in self._offsets), *self._offsets])
        offsets = [self._offsets[key] for key in keys]
        if len(offsets) == self._lines and offsets == sorted(offsets):
            return
        with replacing(self._path) as tidy, self._path.open("rb") as written:
            for offset in offsets:
                written.seek(offset)
                tidy.write(written.readline().decode())
