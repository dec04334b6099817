"""What the readers of other tools' files share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.fields import Fields
from pytest_agentgate.inputs.mapping import FieldMap


@dataclass(slots=True)
class Source:
    """The file that is being read."""

    # Where the paths in it start.
    folder: Path
    path: Path | None
    fields: FieldMap
    # What a reader has looked up for the whole file.
    known: dict[str, Any] = field(default_factory=dict)


class Refused(UsageError):
    """Several things in a file that the gate cannot take over, each with its place."""

    def __init__(self, problems: list[str]) -> None:
        self.problems = problems
        super().__init__("\n".join(problems))


class Refusals:
    """Gathers errors under their places, and raises them together."""

    def __init__(self) -> None:
        self.problems: list[str] = []

    @contextmanager
    def at(self, place: str) -> Iterator[None]:
        try:
            yield
        except UsageError as error:
            problems = error.problems if isinstance(error, Refused) else [str(error)]
            self.problems += [f"{place}: {problem}" for problem in problems]

    def check(self) -> None:
        if self.problems:
            raise Refused(list(dict.fromkeys(self.problems)))


def as_mapping(value: Any, what: str) -> Mapping[str, Any]:
    """Nothing counts as an empty mapping."""
    value = structured(value)
    if value is not None and not isinstance(value, Mapping):
        raise UsageError(f"{what} must be a mapping, not {clip(repr(value), 60)}")
    return value or {}


def as_list(value: Any, what: str) -> list[Any]:
    """Nothing counts as an empty list."""
    value = structured(value)
    if value is not None and not isinstance(value, list | tuple):
        raise UsageError(f"{what} must be a list, not {clip(repr(value), 60)}")
    return list(value or ())


def with_checks(row: Mapping[str, Any], rules: list[Any], criteria: list[str]) -> dict[str, Any]:
    """The row with these checks, after any that it has in the gate's own notation."""
    made = Fields(row)
    for name, added in (("soft_gate", rules), ("criteria", criteria)):
        if added:
            own = structured(made.get(name)) or []
            made[name] = [*(own if isinstance(own, list) else [own]), *added]
    return dict(made)
