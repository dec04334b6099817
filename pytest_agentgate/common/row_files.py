"""Writes datasets, as YAML or JSONL by the file's suffix."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.storage import replacing


def write_rows(path: Path, rows: Iterable[Any], *, after: str = "") -> None:
    with replacing(path) as file:
        file.write(after if not after or after.endswith("\n") else f"{after}\n")
        for row in rows:
            file.write(_spelt(row, path))


def append_rows(path: Path, rows: Iterable[Any]) -> None:
    """What is in the file stays as it is, comments included. YAML must be a plain list."""
    write_rows(path, rows, after=path.read_bytes().decode() if path.exists() else "")


def _spelt(row: Any, path: Path) -> str:
    line = safe_json(row)
    if path.suffix.lower() == ".jsonl":
        return f"{line}\n"
    import yaml

    return yaml.safe_dump([json.loads(line)], allow_unicode=True, sort_keys=False, width=100)
