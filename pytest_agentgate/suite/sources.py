"""Recognises a file that declares suites, where pytest never got to collect it."""

import re
from pathlib import Path

_MARKER = re.compile(rb"(?m)^\s*(@|pytestmark\b.*)[\w.]*mark\.(dataset|hard_gate|rubric)\(")


def declares_suites(path: Path) -> bool:
    if path.suffix != ".py":
        return path.name.startswith("gate_")
    return path.is_file() and _MARKER.search(path.read_bytes()) is not None
