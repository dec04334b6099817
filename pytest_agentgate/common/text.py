"""Showing other people's text to a reader."""

import io
import re
import sys
from collections.abc import Sequence

from pytest_agentgate.common.secrets import redact

_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# What the runners of GitHub Actions, Azure Pipelines and TeamCity read as a command.
_CI_COMMAND = re.compile(r"(?m)^(\s*):(?=:)|(#)#(?=\w*\[)")


def printable(text: str) -> str:
    """`text` with terminal escapes spelt out and CI commands disarmed."""
    text = _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
    return _CI_COMMAND.sub(lambda match: "#\\#" if match[2] else f"{match[1]}\\:", text)


def clip(text: str, limit: int = 200) -> str:
    """One line of at most `limit` characters. A key is masked first: a cut would leave half."""
    line = " ".join(redact(text[: limit * 8 + 500]).split())
    return line if len(line) <= limit and len(text) <= limit * 8 else line[: limit - 3] + "..."


def excerpt(text: str, start: int, end: int, margin: int = 60) -> str:
    """`text[start:end]` with what surrounds it. Keys are masked first: a cut would leave half."""
    before, found, after = redact(text[:start]), text[start:end], redact(text[end:])
    if before + found + after != (masked := redact(text)):
        return clip(masked[max(0, len(before) - margin) :], 2 * margin + len(found))
    return before[-margin:] + found + after[:margin]


def tolerate_console(encoding: str | None = None) -> None:
    """A character that the console lacks is replaced, and ends nothing."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors="replace")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 5) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
