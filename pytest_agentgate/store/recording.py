"""A recording of whole runs: what the agent did, and what the judge replied."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_agentgate.common.secrets import safe_json, sealed_json
from pytest_agentgate.common.storage import read_versioned, replacing


@dataclass(slots=True)
class Recording:
    format: int
    # A run as plain data, or a reply as text, by the digest of what was asked.
    entries: dict[str, Any] = field(default_factory=dict)
    judge_model: str | None = None
    # The state of the code that made each run, by the key of its entry.
    code: dict[str, str] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """One entry a line, in a fixed order."""
        lines = (f'"{key}": {sealed_json(self.entries[key])}' for key in sorted(self.entries))
        with replacing(path) as file:
            file.write(f'{{"format": {self.format}, "judge_model": {safe_json(self.judge_model)},')
            file.write(f' "code": {safe_json(dict(sorted(self.code.items())))},\n')
            file.write(' "entries": {\n' + ",\n".join(lines) + "\n}}\n")


def load_recording(path: Path) -> Recording:
    return read_versioned(path, Recording, "recording")
