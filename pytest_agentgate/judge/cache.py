"""Valid replies, kept between runs. A cache that breaks costs calls and never a result."""

import contextlib
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pytest_agentgate.common.secrets import seal
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import work_folder

T = TypeVar("T")
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, model TEXT, used REAL, text TEXT);
"""
_PRUNE = """
    DELETE FROM replies WHERE key IN (
        SELECT key FROM (
            SELECT key, SUM(LENGTH(CAST(text AS BLOB)) + 150) OVER (ORDER BY used DESC, key) AS size
            FROM replies
        ) WHERE size > ?
    )
"""
_WRITES_BETWEEN_PRUNES = 1000
_OPEN_ATTEMPTS = 20


class ReplyCache:
    """Safe between processes. Past its size, the replies that were used longest ago go."""

    def __init__(self, settings: Settings) -> None:
        self.path: Path = settings.cache_dir / "replies-v1.sqlite"
        self.notes: list[str] = []
        self._max_bytes = settings.cache_max_mb * 1e6
        self._connection: sqlite3.Connection | None = None
        self.is_off = False
        self._rebuilt = False
        self._hits: list[str] = []
        self._writes = 0

    def get(self, key: str) -> str | None:
        query = "SELECT text FROM replies WHERE key = ?"
        row = self._using(lambda db: db.execute(query, (key,)).fetchone())
        if row is None:
            return None
        self._hits.append(key)
        return str(row[0])

    def put(self, key: str, model: str, text: str) -> None:
        row = (key, model, time.time(), seal(text).encode(errors="replace").decode())
        self._using(lambda db: db.execute("REPLACE INTO replies VALUES (?, ?, ?, ?)", row))
        self._writes += 1
        if self._writes % _WRITES_BETWEEN_PRUNES == 0:
            self._using(self._tidy)

    def entries_by_model(self) -> dict[str, int]:
        query = "SELECT model, COUNT(*) FROM replies GROUP BY model"
        return (self.path.exists() and self._using(lambda db: dict(db.execute(query)))) or {}

    def clear(self) -> None:
        if self.path.exists():
            self._using(lambda db: db.executescript("DELETE FROM replies; VACUUM;"))

    def close(self) -> None:
        if self._connection:
            self._using(self._tidy)
        self._disconnect()

    def _tidy(self, db: sqlite3.Connection) -> None:
        now, hits, self._hits = time.time(), self._hits, []
        with db:
            db.execute("BEGIN IMMEDIATE")
            db.executemany("UPDATE replies SET used = ? WHERE key = ?", [(now, k) for k in hits])
            pages, free, size = (
                db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("page_count", "freelist_count", "page_size")
            )
            if (pages - free) * size > self._max_bytes:
                db.execute(_PRUNE, (self._max_bytes * 0.7,))

    def _using(self, work: Callable[[sqlite3.Connection], Any]) -> Any:
        if self.is_off:
            return None
        try:
            return work(self._connection or self._connect())
        except (sqlite3.Error, OSError) as error:
            self._disconnect()
            damaged = type(error) is sqlite3.DatabaseError
            if damaged and not self._rebuilt:
                self._rebuilt = True
                self.notes.append(f"the judge cache was damaged ({error}) and was started afresh")
                for suffix in ("", "-wal", "-shm"):
                    with contextlib.suppress(OSError):
                        Path(f"{self.path}{suffix}").unlink()
                return self._using(work)
            self.is_off = True
            self.notes.append(f"the judge cache could not be used: {error}")
            return None

    def _connect(self) -> sqlite3.Connection:
        work_folder(self.path.parent)
        db = sqlite3.connect(self.path, timeout=10, isolation_level=None, check_same_thread=False)
        self._connection = db
        # Two processes that switch a new file to WAL at once get "locked" without any wait.
        for _ in range(_OPEN_ATTEMPTS):
            with contextlib.suppress(sqlite3.OperationalError):
                db.executescript(_SCHEMA)
                return db
            time.sleep(0.02)
        db.executescript(_SCHEMA)
        return db

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None
