"""Reads rows and documents from files."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pytest_agentgate.common.errors import UsageError


class Row(NamedTuple):
    data: Any
    file: str | None = None
    line: int | None = None


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8; save it as UTF-8") from None


def read_document(path: Path) -> Any:
    """A whole YAML or JSON file."""
    if path.suffix.lower() == ".json":
        return json.loads(read_text(path))
    import yaml

    return yaml.load(read_text(path), yaml.CSafeLoader)


def read_rows(path: Path) -> Iterator[Row]:
    suffix = path.suffix.lower()
    if suffix == ".jsonl":
        for number, line in enumerate(read_text(path).split("\n"), 1):
            if line.strip():
                yield Row(json.loads(line), str(path), number)
    elif suffix == ".csv":
        with path.open(encoding="utf-8-sig", newline="") as file:
            reader = csv.DictReader(file)
            yield from (Row(data, str(path), reader.line_num) for data in reader)
    else:
        document = read_document(path)
        rows = document["cases"] if isinstance(document, dict) else document or []
        yield from (Row(data, str(path)) for data in rows)
