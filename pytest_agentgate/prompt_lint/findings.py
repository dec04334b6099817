"""What the linter reports."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["conflict", "unranked", "unbounded", "drift"]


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


def disagreement(about: str, *quotes: Quote) -> Finding:
    """A conflict within one file is drift between two."""
    ordered = tuple(sorted(quotes))
    if ordered[0].file == ordered[-1].file:
        return Finding("conflict", f"{about}; drop one, or say when each applies", ordered)
    return Finding("drift", f"{about}; keep the rule in one place", ordered)
