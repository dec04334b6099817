"""Paid work that is in no final result yet, kept so that a resumed run need not pay again."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from pytest_agentgate.common.secrets import sealed_json, unseal
from pytest_agentgate.common.storage import check_format, load, unwritable
from pytest_agentgate.engine.messages import CaseResult


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / ".journal.jsonl"
        self._file: BinaryIO | None = None

    def entries(self) -> Iterator[CaseResult]:
        """A line that a kill cut short is left out."""
        lines = self._path.read_bytes().splitlines() if self._path.exists() else []
        for line in lines:
            try:
                data = json.loads(line)
            except ValueError:
                continue
            check_format(data, self._path, "journal")
            yield load(CaseResult, unseal(data["result"]), str(self._path))

    def append(self, result: CaseResult) -> None:
        try:
            self._file = self._file or self._path.open("ab")
            # The line break comes first, so that it ends any line that was cut short.
            self._file.write(f"\n{sealed_json({'format': 1, 'result': result})}".encode())
            self._file.flush()
        except OSError as error:
            raise unwritable(self._path, error) from None

    def close(self) -> None:
        file, self._file = self._file, None
        if file:
            with suppress(OSError):
                file.close()

    def delete(self) -> None:
        self.close()
        self._path.unlink(missing_ok=True)
