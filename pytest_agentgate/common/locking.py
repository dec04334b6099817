"""One writer at a time."""

from pathlib import Path

from filelock import FileLock, Timeout

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.storage import unwritable


class Lock:
    """Held until released or until the process dies, so a killed run leaves no stale lock."""

    def __init__(self, file: Path, *, busy: str, wait: float = 0) -> None:
        """`busy` is the error's text if another process still holds it after `wait` seconds."""
        self._lock = FileLock(file, timeout=wait, thread_local=False)
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise UsageError(busy) from None
        except OSError as error:
            raise unwritable(file.parent, error) from None

    def release(self) -> None:
        self._lock.release()


class FolderLock(Lock):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder / ".lock", busy=f"another run is using {folder}; give each its own")
