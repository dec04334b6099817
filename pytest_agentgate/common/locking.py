"""One writer to a folder at a time."""

import sqlite3
from pathlib import Path

from pytest_agentgate.common.errors import UsageError


class FolderLock:
    """Held until released or until the process dies, so a killed run leaves no stale lock.

    SQLite's file lock works on every platform, and the judge cache has imported it already.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._db = sqlite3.connect(folder / ".lock", timeout=0, isolation_level=None)
            self._db.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise UsageError(f"another run is using {folder}; give each its own") from None
            raise UsageError(f"cannot write in {folder}: {error}; choose another folder") from None

    def release(self) -> None:
        self._db.close()
