"""What `watch` must not forget: its place in each file, the waiting traces, and the graded ones.

All of it changes in SQLite transactions, so a kill leaves either all of a step or none of it.
"""

import json
import math
import os
import sqlite3
import threading
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.locking import FolderLock
from pytest_agentgate.common.secrets import safe_json, sealed_json, unseal
from pytest_agentgate.common.storage import check_format, unwritable
from pytest_agentgate.inputs.traces import Span
from pytest_agentgate.inputs.traces.conventions import kind_of
from pytest_agentgate.model.run_files import CASES

FORMAT = 1
STATE = "state.sqlite"
_TABLES = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE cursors (inode TEXT PRIMARY KEY, path TEXT, offset INT, line INT, mark TEXT);
-- A trace stays here for a while after it is graded, in case more of its spans come.
-- `waiting` is 1 before it is graded, 0 after, and 2 while it waits for the judge to come back.
CREATE TABLE held (
    key TEXT UNIQUE, kind TEXT, file TEXT, line INT, size INT, seen REAL, ended REAL, waiting INT
);
CREATE INDEX queue ON held (waiting);
CREATE TABLE pieces (key TEXT, data TEXT, id TEXT, parent TEXT, ended REAL, UNIQUE (key, id));
CREATE TABLE done (key TEXT PRIMARY KEY, outcome TEXT) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# When the spans that lack their parent ended; 0 if none does.
_ENDED = """(
    SELECT coalesce(max(ended), 0) FROM pieces AS child WHERE key = :key AND parent != ''
    AND NOT EXISTS (SELECT 1 FROM pieces WHERE key = :key AND id = child.parent)
)"""

# The outcome of a trace with infrastructure spans alone, which its agent's may yet follow.
NO_AGENT = "not_an_agent"


class Piece(NamedTuple):
    data: str
    id: str = ""
    parent: str = ""
    # Infinite for a call of a model or a tool: that is never the top of a finished trace.
    ended: float = 0


class Arrival(NamedTuple):
    """Spans of one trace, a row that is a case by itself, or the reason that neither was read."""

    key: str
    kind: str
    pieces: list[Piece]
    file: str | None = None
    line: int | None = None

    @classmethod
    def single(cls, key: str, kind: str, value: Any, file: str, line: int | None) -> "Arrival":
        return cls(key, kind, [Piece(sealed_json(value))], file, line)


def span_arrivals(
    spans: Iterable[Span], file: str | None = None, line: int | None = None
) -> list[Arrival]:
    traces: dict[str, Arrival] = {}
    for span in spans:
        key = span["trace_id"]
        arrival = traces.setdefault(key, Arrival(key, "spans", [], file, line))
        ended = math.inf if kind_of(span) in ("llm", "tool", "retriever") else span["end"] / 1e9
        arrival.pieces.append(Piece(sealed_json(span), span["span_id"], span["parent_id"], ended))
    return list(traces.values())


class Cursor(NamedTuple):
    inode: str
    path: str
    offset: int = 0
    # How many lines end before `offset`.
    line: int = 0
    # A digest of bytes before `offset`, which tells a file that grew from one that was rewritten.
    mark: str = ""


class Held(NamedTuple):
    key: str
    kind: str
    file: str | None
    line: int | None
    size: int
    # Its outcome, if it was graded before its latest spans came.
    earlier: str | None


class Store:
    """The receiver's thread and the grader's share it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / STATE
        if (folder / CASES).exists() and not self._path.exists():
            raise UsageError(f"{folder} holds cases but no watch state; name an empty folder")
        self._turn = threading.RLock()
        try:
            self._lock = FolderLock(folder)
        except OSError as error:
            raise unwritable(folder, error) from None
        self._db = sqlite3.connect(self._path, check_same_thread=False)
        with self._transaction() as db:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            check_format({"format": version}, self._path, "watch state", FORMAT)
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            if not version:
                db.executescript(_TABLES)
            (self.waiting_bytes,) = db.execute(
                "SELECT total(size) FROM held WHERE waiting = 1"
            ).fetchone()
        # Spans and rows that had come before, or that came too late for their trace.
        self.ignored = 0
        self._append(())

    def close(self) -> None:
        with self._turn:
            self._db.close()
        self._lock.release()

    def add(self, arrivals: Iterable[Arrival], cursor: Cursor | None = None) -> None:
        """Once this returns, the arrivals are on disk, and the cursor has moved past them."""
        added = 0
        with self._transaction() as db:
            for arrival in arrivals:
                added += self._add(db, arrival)
            if cursor:
                db.execute("REPLACE INTO cursors VALUES (?, ?, ?, ?, ?)", cursor)
            self.waiting_bytes += added

    def cursors(self) -> dict[str, Cursor]:
        with self._transaction() as db:
            return {row[0]: Cursor(*row) for row in db.execute("SELECT * FROM cursors")}

    def drop_cursor(self, inode: str) -> None:
        with self._transaction() as db:
            db.execute("DELETE FROM cursors WHERE inode = ?", [inode])

    def restart_clocks(self) -> None:
        """The time in which nobody listened says nothing of whether a trace has ended."""
        with self._transaction() as db:
            db.execute("UPDATE held SET seen = ?", [time.time()])

    def ripe(self, settle: float, timeout: float, most: int) -> list[Held]:
        """Those that have been quiet for `settle` seconds, and miss no parent span.

        A missing parent may be in another service, or still running: it gets `timeout` seconds.
        """
        with self._transaction() as db:
            rows = db.execute(
                "SELECT key, kind, file, line, size, outcome FROM held LEFT JOIN done USING (key) "
                "WHERE waiting = 1 AND (kind != 'spans' OR (seen <= ? AND min(seen, ended) <= ?)) "
                "ORDER BY held.rowid LIMIT ?",
                [time.time() - settle, time.time() - timeout, most],
            )
            return [Held(*row) for row in rows]

    def contents(self, key: str) -> list[Any]:
        with self._transaction() as db:
            rows = db.execute("SELECT data FROM pieces WHERE key = ? ORDER BY rowid", [key])
            return [unseal(json.loads(data)) for (data,) in rows]

    def waiting(self) -> int:
        with self._transaction() as db:
            return int(db.execute("SELECT count(*) FROM held WHERE waiting = 1").fetchone()[0])

    def finish(
        self,
        outcomes: Sequence[tuple[Held, str]],
        lines: Sequence[str],
        postponed: Container[str] = (),
        **facts: Any,
    ) -> None:
        """The lines go first. If the commit never comes, the next start cuts them off again."""
        size = self._append(lines)
        with self._transaction() as db:
            freed = 0
            for held, outcome in outcomes:
                db.execute("REPLACE INTO done VALUES (?, ?)", [held.key, outcome])
                # A trace that grew while it was being graded goes on waiting.
                done = db.execute(
                    "UPDATE held SET waiting = ? WHERE key = ? AND size = ?",
                    [2 if held.key in postponed else 0, held.key, held.size],
                )
                freed += held.size * done.rowcount
            self.note(log_size=size, **facts)
            self.waiting_bytes -= freed

    def resume_postponed(self) -> list[str]:
        """Queue again the traces that met an outage of the judge. Returns their keys."""
        with self._transaction() as db:
            rows = db.execute("SELECT key, size FROM held WHERE waiting = 2").fetchall()
            db.execute("UPDATE held SET waiting = 1 WHERE waiting = 2")
            self.waiting_bytes += sum(size for _, size in rows)
        return [key for key, _ in rows]

    def forget_graded(self, age: float) -> None:
        old = "FROM held WHERE waiting = 0 AND (kind != 'spans' OR seen < ?)"
        with self._transaction() as db:
            before = [time.time() - age]
            db.execute(f"DELETE FROM pieces WHERE key IN (SELECT key {old})", before)
            db.execute(f"DELETE {old}", before)

    def fact(self, name: str, default: Any = None) -> Any:
        with self._transaction() as db:
            row = db.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchone()
        return json.loads(row[0]) if row else default

    def note(self, **facts: Any) -> None:
        with self._transaction() as db:
            rows = [(name, safe_json(value)) for name, value in facts.items()]
            db.executemany("REPLACE INTO facts VALUES (?, ?)", rows)

    def _add(self, db: sqlite3.Connection, arrival: Arrival) -> int:
        """Returns the bytes that now wait and did not before."""
        key = arrival.key
        held = db.execute("SELECT size, waiting FROM held WHERE key = ?", [key]).fetchone()
        graded = "SELECT 1 FROM done WHERE key = ? AND outcome != ?"
        if not held and db.execute(graded, [key, NO_AGENT]).fetchone():
            self.ignored += len(arrival.pieces)
            return 0
        size = 0
        for piece in arrival.pieces:
            new = db.execute("INSERT OR IGNORE INTO pieces VALUES (?, ?, ?, ?, ?)", (key, *piece))
            size += len(piece.data) * new.rowcount
            if not new.rowcount:
                self.ignored += 1
        if not size:
            return 0
        db.execute(
            f"INSERT INTO held VALUES (:key, :kind, :file, :line, :size, :now, {_ENDED}, 1) "
            "ON CONFLICT (key) DO UPDATE SET size = size + :size, seen = :now, "
            "ended = excluded.ended, waiting = 1",
            arrival._asdict() | {"size": size, "now": time.time()},
        )
        return size + (held[0] if held and held[1] != 1 else 0)

    def _append(self, lines: Sequence[str]) -> int:
        """Add to `cases.jsonl` where the last commit left it. Returns its new size."""
        path, committed = self.folder / CASES, self.fact("log_size", 0)
        try:
            with path.open("ab") as file:
                if file.tell() < committed:
                    # Somebody moved the file away, as is done with logs.
                    self.note(log_size=(committed := file.tell()))
                file.truncate(committed)
                written = file.write("".join(f"{line}\n" for line in lines).encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise unwritable(path, error) from None
        return int(committed + written)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._turn, self._db:
                yield self._db
        except sqlite3.DatabaseError as error:
            raise UsageError(
                f"cannot use {self._path}: {error}; free space, or name a new folder with --state"
            ) from None
