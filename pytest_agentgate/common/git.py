"""What git knows of the project."""

import os
import subprocess
from pathlib import Path

from pytest_agentgate.common.errors import UsageError


def git_state(root: Path) -> tuple[str | None, bool | None]:
    """The commit that is checked out, and whether tracked files differ from it."""
    try:
        lines = _git(root, "status", "--porcelain=v2", "--branch", "-uno", "-z")
    except UsageError:
        return None, None
    commit = lines[0].split()[-1]
    dirty = any(not line.startswith("#") for line in lines)
    return (None, None) if commit == "(initial)" else (commit, dirty)


def changed_files(root: Path, ref: str) -> list[str]:
    """Since this branch left `ref`, committed or not. Paths start at `root`."""
    (top,) = _git(root, "rev-parse", "--show-toplevel")
    diff = ("diff", "--name-only", "--no-renames", "--no-relative", "-z", "--merge-base")
    names = _git(root, *diff, "--end-of-options", ref, "--")
    names += _git(root, "ls-files", "--others", "--exclude-standard", "--full-name", "-z")
    paths = (os.path.relpath(Path(top, name), root.resolve()) for name in names)
    return sorted({Path(path).as_posix() for path in paths})


def working_files(root: Path) -> tuple[dict[str, str | None], list[str]]:
    """The hash of each tracked file under `root`, or None if it was edited; and the other files."""
    entries = (line.split("\t", 1) for line in _git(root, "ls-files", "--stage", "-z"))
    hashes: dict[str, str | None] = {name: head.split()[1] for head, name in entries}
    hashes |= dict.fromkeys(_git(root, "ls-files", "--modified", "-z"))
    return hashes, _git(root, "ls-files", "--others", "--exclude-standard", "-z")


def tracked_files(root: Path, *patterns: str) -> list[str]:
    return _git(root, "ls-files", "-z", "--", *patterns)


def _git(root: Path, *words: str) -> list[str]:
    try:
        done = subprocess.run(["git", "--no-optional-locks", *words], cwd=root, capture_output=True)
    except OSError as error:
        raise UsageError(f"cannot run git: {error.strerror}") from None
    if done.returncode:
        raise UsageError(f"git {words[0]}: {os.fsdecode(done.stderr).strip().splitlines()[0]}")
    return [part for part in os.fsdecode(done.stdout).removesuffix("\n").split("\0") if part]
