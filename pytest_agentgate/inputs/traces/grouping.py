"""Groups spans by trace in bounded memory."""

import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.traces.spans import Span


def by_trace(spans: Iterable[Span]) -> Iterator[list[Span]]:
    """The spans of each trace, in the order in which the traces first appear.

    Nothing in an export says that a trace is complete: its root may be in another service, and a
    late span may come anywhere. So all spans pass through a private database, which SQLite keeps
    in memory while it is small, and deletes however the process ends.
    """
    batches = (
        (trace.encode(errors="replace"), pickle.dumps(list(batch)))
        for trace, batch in groupby(spans, itemgetter("trace_id"))
    )
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as db:
            db.execute("CREATE TABLE batches (trace BLOB, spans BLOB)")
            db.executemany("INSERT INTO batches VALUES (?, ?)", batches)
            db.execute("CREATE INDEX by_trace ON batches (trace)")
            for trace in db.execute("SELECT trace FROM batches GROUP BY trace ORDER BY min(rowid)"):
                found = db.execute("SELECT spans FROM batches WHERE trace = ?", trace)
                yield [span for (batch,) in found for span in pickle.loads(batch)]
    except sqlite3.OperationalError as error:
        raise UsageError(
            f"cannot sort the spans in a temporary file: {error}; set TMPDIR to a folder with room"
        ) from None
