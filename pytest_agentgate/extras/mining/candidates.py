"""Rules on trial, and the table of how each of them sees each pair."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.model.vocabulary import Layer

Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
# Of two candidates that mean the same, the one from the earlier source is kept.
Source = Literal["user", "memory", "statistics", "model"]


@dataclass(slots=True)
class Candidate:
    text: str
    source: Source
    # A built-in rule as YAML spells it; None where the judge applies the text.
    rule: Any = None
    layer: Layer | None = None
    # The field or tool that it is about. Candidates with one subject are variants of each other.
    subject: str = ""
    # Taken off its squared z-score: a form with many variants has many chances to fit by luck.
    handicap: float = 0.0
    # The texts of the candidates that were merged into it.
    merged: list[str] = field(default_factory=list)

    @property
    def keyword(self) -> str | None:
        """The word, if the rule only asks whether the agent says it."""
        rule = self.rule if isinstance(self.rule, dict) else {}
        arguments = rule.get("contains") or rule.get("not_contains")
        if self.source == "user" or not isinstance(arguments, dict):
            return None
        return str(arguments["text"]) if arguments.get("whole_word") else None

    @property
    def identity(self) -> str:
        """What stays the same from run to run: the words, or the rule without its thresholds."""
        if self.rule is None:
            return " ".join(re.findall(r"[-+]?\d+(?:\.\d+)?|\w+|[<>=≤≥%]", self.text.casefold()))
        return digest(without_thresholds(self.rule))


def without_thresholds(rule: Any, key: str = "") -> Any:
    if isinstance(rule, Mapping):
        return {name: without_thresholds(value, name) for name, value in rule.items()}
    return None if type(rule) in (int, float) and key not in ("equals", "value") else rule


class Checked(NamedTuple):
    """A code-scored candidate, and which runs break it: the chosen ones, then the rejected."""

    candidate: Candidate
    broken: Flags


@dataclass(slots=True)
class Table:
    """One row for each candidate and one column for each pair, as the mean of both orders."""

    candidates: list[Candidate]
    # Whether the chosen side breaks the rule, and whether the rejected side does.
    good: Floats
    bad: Floats
    # 1 where the rejected side breaks it more, and -1 where the chosen side does.
    lead: Floats

    @classmethod
    def of(cls, checks: Iterable[Checked], pairs: int) -> "Table":
        rows = list(checks)
        broken = np.array([row.broken for row in rows], np.float16).reshape(-1, 2, pairs)
        good, bad = broken[:, 0], broken[:, 1]
        return cls([row.candidate for row in rows], good, bad, np.subtract(bad, good, dtype="f4"))

    def rows(self, kept: Sequence[int]) -> "Table":
        at = list(kept)
        return Table([self.candidates[i] for i in at], self.good[at], self.bad[at], self.lead[at])

    def __add__(self, other: "Table") -> "Table":
        return Table(
            self.candidates + other.candidates,
            np.vstack([self.good, other.good]),
            np.vstack([self.bad, other.bad]),
            np.vstack([self.lead, other.lead]),
        )


def likeness(rows: Floats, others: Floats) -> Floats:
    """The cosine between rows of leads. Swapping a pair's label does not change it."""
    sizes = np.outer(np.linalg.norm(rows, axis=1), np.linalg.norm(others, axis=1))
    cosines: Floats = rows @ others.T / np.maximum(sizes, 1e-9)
    return cosines
