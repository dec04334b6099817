"""Files that the product writes and later opens again."""

import json
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, TextIO, TypeVar

from pydantic import TypeAdapter, ValidationError

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.validation import explain

T = TypeVar("T")


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write `path` whole or not at all, as UTF-8 with line ends left as given."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise unwritable(path, error) from None


def unwritable(path: Path, error: OSError) -> UsageError:
    return UsageError(f"cannot write {path}: {error.strerror}; free space or choose another path")


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as file:
        file.write(safe_json(value, indent=2) + "\n")


def read_versioned(
    path: Path,
    shape: type[T],
    what: str,
    newest: int = 1,
    upgrade: Callable[[dict[str, Any]], None] | None = None,
) -> T:
    """Open a JSON file whose `format` key holds its version. `upgrade` mends an older one."""
    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a whole {what} ({error}); restore or remake it") from None
    check_format(data, path, what, newest)
    if upgrade and data["format"] < newest:
        upgrade(data)
    return load(shape, data, f"{path} is not a valid {what}")


def check_format(data: Any, path: Path, what: str, newest: int = 1) -> None:
    version = data.get("format") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise UsageError(f"{path} is not a {what}: it has no format version")
    if version > newest:
        raise UsageError(
            f"{path} has {what} format {version} and this release reads up to {newest}; "
            "upgrade pytest-agentgate"
        )


def load(shape: type[T], data: Any, where: str) -> T:
    """Rebuild a dataclass from plain data."""
    try:
        loaded: T = adapter(shape).validate_python(data)
    except ValidationError as error:
        raise UsageError(f"{where}: {explain(error)}") from None
    return loaded


adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def work_folder(path: Path) -> Path:
    """Create a folder that git ignores."""
    if not path.is_dir():
        path.mkdir(parents=True, exist_ok=True)
        (path / ".gitignore").write_text("*\n")
    return path


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def relative_path(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
