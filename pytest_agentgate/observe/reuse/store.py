"""The folder that `--gate-reuse` names.

    store.json                  the format's version
    trials/TRIAL-WRITER.jsonl   the live calls that one run of one trial made, a line each
    judge/WRITER.jsonl          the judge's replies that one process paid for
    shared/DIGEST.json          long texts, such as a system prompt, which many calls repeat

A file has one writer, who only appends to it, and its name is new. So parallel jobs need no lock,
branches merge with no conflict, and a kill can spoil no more than a last line.
"""

import contextlib
import hashlib
import json
import os
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import check_format, write_json

FORMAT = 1
DAY = 86_400
TRIALS, JUDGE, SHARED = "trials", "judge", "shared"
# From this length on, a text is worth a file of its own.
_SHARED_FROM = 1200


def reuses(settings: Settings) -> bool:
    """A release is decided on fresh replies alone."""
    return settings.reuse is not None and settings.stage != "release"


class Store:
    """Safe between threads and processes. A store that breaks costs calls, and never a result."""

    def __init__(self, settings: Settings) -> None:
        assert settings.reuse
        self.folder = settings.reuse
        self.notes: list[str] = []
        # Read once, since a test may freeze the clock.
        self.now = round(time.time(), 3)
        self.days = settings.reuse_days
        self.has_grown = False
        self._lock = threading.Lock()
        self._trial_files: dict[str, list[Path]] | None = None
        self._shared: dict[str, Any] = {}
        self._check()

    def is_expired(self, line: dict[str, Any]) -> bool:
        return bool(self.now - line["at"] > self.days * DAY)

    def files(self, kind: str) -> list[Path]:
        return sorted((self.folder / kind).glob("*.json" if kind == SHARED else "*.jsonl"))

    def files_of(self, trial: str) -> list[Path]:
        with self._lock:
            if self._trial_files is None:
                self._trial_files = defaultdict(list)
                for path in self.files(TRIALS):
                    self._trial_files[path.name.partition("-")[0]].append(path)
            return self._trial_files[trial]

    def new_file(self, trial: str | None = None) -> Path:
        """For a trial's calls, or else for the judge's replies."""
        name = f"{secrets.token_hex(5)}.jsonl"
        if trial is None:
            return self.folder / JUDGE / name
        path = self.folder / TRIALS / f"{trial}-{name}"
        self.files_of(trial).append(path)
        return path

    def lines(self, path: Path) -> Iterator[dict[str, Any]]:
        """Those that are whole."""
        try:
            rows = path.read_bytes().splitlines()
        except OSError:
            return
        for row in rows:
            try:
                line = json.loads(row)
            except (ValueError, RecursionError):
                continue
            if isinstance(line, dict) and isinstance(line.get("at"), int | float):
                yield line

    def append(self, path: Path, line: str) -> None:
        with self._writing(path), path.open("ab", buffering=0) as file:
            file.write(f"{line}\n".encode())

    def packed(self, text: str) -> str:
        """JSON for a value that is given as JSON: itself in a list, or a shared file's name."""
        if len(text) < _SHARED_FROM:
            return f"[{text}]"
        data = text.encode()
        name = _digest(data)
        if self._shared_value(name) is None:
            path = self.folder / SHARED / f"{name}.json"
            draft = path.with_suffix(f".{secrets.token_hex(4)}.tmp")
            with self._writing(path):
                draft.write_bytes(data)
                os.replace(draft, path)
        return f'"{name}"'

    def unpacked(self, packed: Any) -> Any:
        """Raises `LookupError` if a shared file is missing or damaged."""
        if isinstance(packed, list):
            return packed[0]
        if (value := self._shared_value(packed)) is None:
            raise LookupError(packed)
        return value

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def _shared_value(self, name: str) -> Any:
        if name not in self._shared and name.isalnum():
            with contextlib.suppress(OSError):
                data = (self.folder / SHARED / f"{name}.json").read_bytes().strip()
                if _digest(data) == name:
                    self._shared[name] = json.loads(data)
        return self._shared.get(name)

    @contextlib.contextmanager
    def _writing(self, path: Path) -> Iterator[None]:
        with contextlib.suppress(OSError, UsageError):
            path.parent.mkdir(parents=True, exist_ok=True)
            if not self.has_grown and not (self.folder / "store.json").exists():
                write_json(self.folder / "store.json", {"format": FORMAT})
        self.has_grown = True
        try:
            yield
        except OSError as error:
            self.note(f"new replies could not be stored in {self.folder}: {error.strerror}")

    def _check(self) -> None:
        marker = self.folder / "store.json"
        if self.folder.exists() and not self.folder.is_dir():
            raise UsageError(f"{self.folder} is a file; `reuse` names a folder")
        # Pruning deletes files, so the folder must hold nothing else.
        names = {path.name for path in self.folder.glob("[!.]*")}
        if names - {TRIALS, JUDGE, SHARED} and marker.name not in names:
            raise UsageError(f"{self.folder} holds other files; give `reuse` a folder of its own")
        if marker.name in names:
            try:
                data = json.loads(marker.read_bytes())
            except (OSError, ValueError):
                raise UsageError(f"cannot read {marker}; restore it, or delete it") from None
            check_format(data, marker, "reuse store")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]
