"""Says what a reuse store holds, and removes what is too old or too much."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from pytest_agentgate.inputs.transcripts.shapes import fields, items
from pytest_agentgate.model.run import ModelCall
from pytest_agentgate.observe.exchange import MISSHAPEN
from pytest_agentgate.observe.reuse.store import JUDGE, SHARED, TRIALS, Store

# A job that is running may have written a shared text, and not yet the line that names it.
_SECONDS_OF_GRACE = 3600
# A store that is over its limit is pruned to this share of it, so that this is seldom needed.
_PRUNED_TO = 0.8


@dataclass(slots=True)
class StoredFile:
    path: Path
    bytes: int
    # None for the judge's replies.
    suite: str | None
    replies: int = 0
    expired: int = 0
    newest: float = 0.0
    shared: set[str] = field(default_factory=set)


def stored_files(store: Store) -> list[StoredFile]:
    files = []
    for kind in (TRIALS, JUDGE):
        for path in store.files(kind):
            file = StoredFile(path, _size(path), "(unknown)" if kind == TRIALS else None)
            for line in store.lines(path):
                file.suite = str(line["trial"][0]) if items(line.get("trial")) else file.suite
                file.replies += 1
                file.expired += store.is_expired(line)
                file.newest = max(file.newest, line["at"])
                packed = [*fields(line.get("options")).values(), *items(line.get("messages"))]
                file.shared |= {name for name in packed if isinstance(name, str)}
            files.append(file)
    return files


def stored_calls(store: Store, trial: str) -> list[ModelCall]:
    """The calls of the longest stored run of a trial."""
    runs = (list(store.lines(path)) for path in store.files_of(trial))
    calls = []
    for line in max(runs, key=len, default=[]):
        with contextlib.suppress(*MISSHAPEN):
            model, read, written = line["used"]
            calls.append(ModelCall(model, read, written))
    return calls


def total_bytes(store: Store) -> int:
    return sum(_size(path) for kind in (TRIALS, JUDGE, SHARED) for path in store.files(kind))


def prune(store: Store, most_bytes: float, *, if_over: bool = False) -> int:
    """Remove expired replies and then, over `most_bytes`, the oldest. Returns how many went."""
    if if_over and total_bytes(store) <= most_bytes:
        return 0
    files = sorted(stored_files(store), key=lambda file: file.newest)
    users = Counter(name for file in files for name in file.shared)
    shared = {path.stem: path for path in store.files(SHARED)}
    for name, path in shared.items():
        with contextlib.suppress(OSError):
            if not users[name] and store.now - path.stat().st_mtime > _SECONDS_OF_GRACE:
                path.unlink()
    size, removed = total_bytes(store), 0
    target = most_bytes * _PRUNED_TO if size > most_bytes else most_bytes
    for file in files:
        if file.expired < file.replies and size <= target:
            continue
        users.subtract(file.shared)
        unused = [shared[name] for name in file.shared if name in shared and not users[name]]
        for path in (file.path, *unused):
            size -= _size(path)
            path.unlink(missing_ok=True)
        removed += file.replies
    return removed


def _size(path: Path) -> int:
    """0 for a file that another job has just pruned."""
    try:
        return path.stat().st_size
    except OSError:
        return 0
