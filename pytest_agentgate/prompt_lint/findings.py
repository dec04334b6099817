"""What the linter reports."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["conflict", "unranked", "unbounded", "drift", "missing"]


@dataclass(frozen=True, slots=True, order=True)
class Quote:
    file: str
    line: int
    text: str


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    # What is wrong, and the remedy.
    message: str
    quotes: tuple[Quote, ...]
