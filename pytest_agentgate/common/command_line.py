"""Commands as people type them, on this platform."""

import shlex
import subprocess
import sys
from collections.abc import Iterable


def split_command(line: str) -> list[str]:
    """Raises ValueError for an unclosed quote."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        # There a backslash separates folders, and escapes nothing.
        words.escape = ""
    return list(words)


def join_command(words: Iterable[str]) -> str:
    """A line to paste into a terminal. cmd.exe would keep single quotes as part of a word."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
