"""One writer to a folder at a time."""

from pathlib import Path

from filelock import FileLock, Timeout

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.storage import unwritable


class FolderLock:
    """Held until released or until the process dies, so a killed run leaves no stale lock."""

    def __init__(self, folder: Path) -> None:
        self._lock = FileLock(folder / ".lock", timeout=0, thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise UsageError(f"another run is using {folder}; give each its own") from None
        except OSError as error:
            raise unwritable(folder, error) from None

    def release(self) -> None:
        self._lock.release()
