"""A digest of the project's code, so that a stored result can say which code it speaks for."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.git import working_files
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.model.run_files import PLAN

# A file that git does not track may be what a run left behind. These kinds count wherever they are.
_SOURCES = frozenset(
    {".py", ".js", ".mjs", ".ts", ".go", ".rs", ".java", ".rb", ".sh", ".sql"}
    | {".md", ".prompt", ".j2", ".jinja", ".yaml", ".yml", ".toml"}
)
# These are as often a log as a prompt, so their path must say which.
_PROMPT_OR_LOG = frozenset({".txt", ".json", ".xml", ""})
# How a baseline, a recording and a run's plan begin.
_STORED_BY_THE_GATE = re.compile(rb'\{\s*"format": \d+,\s*"(suites|judge_model|run_id)"')


def code_state(settings: Settings) -> str:
    """It follows the files' content, so a commit alone does not change it.

    What the gate itself stores is left out, or committing a recording would outdate it.
    """
    root = settings.root
    try:
        hashes, untracked = working_files(root)
    except UsageError:
        hashes, untracked = {}, []
    names = untracked if hashes else _walk(root)
    declared = list(_declared_patterns(settings))
    hashes |= {name: None for name in names if _is_source(name, declared)}
    # Every path among the settings names something that the gate writes.
    written = {path for name, path in settings if isinstance(path, Path) and name != "root"}

    @cache
    def is_output(folder: Path) -> bool:
        if folder == root or folder == folder.parent:
            return False
        if folder in written or folder.name == "__pycache__" or _is_stored(folder / PLAN):
            return True
        return is_output(folder.parent)

    files = {
        name: known or _blob_hash(root / name)
        for name, known in hashes.items()
        if not ((path := root / name) in written or is_output(path.parent) or _is_stored(path))
    }
    return digest(sorted((name, content) for name, content in files.items() if content))


def _is_source(name: str, declared: Sequence[str]) -> bool:
    suffix = Path(name).suffix
    if suffix in _SOURCES or (suffix in _PROMPT_OR_LOG and "prompt" in name.casefold()):
        return True
    return any(fnmatchcase(name, p) or fnmatchcase(name, p.replace("**/", "")) for p in declared)


def _declared_patterns(settings: Settings) -> Iterator[str]:
    """The paths that the settings say the agent rests on. Their own features validate them."""
    groups = [patterns for kind, patterns in settings.changes.items() if kind != "ignore"]
    for patterns in (*groups, settings.release.get("frozen")):
        each = patterns if isinstance(patterns, list | dict) else [patterns]
        yield from (pattern for pattern in each if isinstance(pattern, str))


def _walk(root: Path) -> Iterator[str]:
    """Without hidden folders and installed packages."""
    for folder, folders, files in os.walk(root):
        folders[:] = [
            name
            for name in folders
            if not (name.startswith(".") or name == "node_modules")
            and not os.path.exists(Path(folder, name, "pyvenv.cfg"))
        ]
        yield from (relative_path(Path(folder, name), root) for name in files)


def _is_stored(path: Path) -> bool:
    if path.suffix != ".json" or not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            return bool(_STORED_BY_THE_GATE.match(file.read(64)))
    except OSError:
        return False


def _blob_hash(path: Path) -> str | None:
    """The hash that git gives the file, or None if it is gone."""
    try:
        content = path.read_bytes() if path.is_file() else None
    except OSError:
        return None
    if content is None:
        return None
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
