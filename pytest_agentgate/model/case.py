"""One row of a dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pytest_agentgate.common.errors import suggestion
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.vocabulary import Kind, Split
from pytest_agentgate.model.world import Derivation, FaultKind, Injection, Mock, ToolFault

_ABSENT: Any = object()


@dataclass(slots=True, repr=False)
class Case:
    """What the agent is asked. `case["name"]` or `case["a.b"]` reads the row's own fields.

    Example:
        def test_support(case, run):
            assert str(case["order.total"]) in run.text
    """

    id: str
    input: Any = None
    expected: Any = None
    tags: tuple[str, ...] = ()
    weight: float = 1.0
    kind: Kind = "regular"
    split: Split | None = None
    xfail: str | None = None
    skip: str | None = None
    row: Mapping[str, Any] = field(default_factory=dict)
    # A digest of the question alone: it stays the same when a stored output changes.
    content: str = ""
    file: str | None = None
    line: int | None = None
    # What the row holds of the agent's work, where the dataset is recorded.
    run: Run | None = None
    # The rows of all trials, in order, where several recorded rows share this id.
    trials: tuple["Case", ...] = ()
    # The row's own `Rule`s and its turns', and their sentences for the judge.
    rules: tuple[Any, ...] = ()
    criteria: tuple[str, ...] = ()
    # The tools that any recorded run of its suite has, against which misspelt names show.
    known_tools: frozenset[str] = frozenset()
    # The row's and the suite's, and whether a call that has none is an error.
    mocks: tuple[Mock, ...] = ()
    strict_mocks: bool = False
    # Set on a case that `tool_faults` or `injection` made from another.
    derived: Derivation | None = None

    @property
    def fault(self) -> FaultKind | None:
        """How a tool fails, in a case that `tool_faults` made."""
        change = self.derived and self.derived.change
        return change.kind if isinstance(change, ToolFault) else None

    @property
    def injection(self) -> Injection | None:
        """What is planted, in a case that `injection` made."""
        change = self.derived and self.derived.change
        return change if isinstance(change, Injection) else None

    def __getitem__(self, name: str) -> Any:
        value = lookup(self.row, name, _ABSENT)
        if value is _ABSENT:
            raise KeyError(f"case {self.id!r} has no field {name!r}; {suggestion(name, self.row)}")
        return value

    def __contains__(self, name: str) -> bool:
        return lookup(self.row, name, _ABSENT) is not _ABSENT

    def get(self, name: str, default: Any = None) -> Any:
        return lookup(self.row, name, default)

    def __repr__(self) -> str:
        return f"Case({self.id!r})"


def lookup(data: Any, path: str, default: Any = None) -> Any:
    """The value at a dotted path. A key that itself holds dots is tried first."""
    data = structured(data)
    head, dot, rest = path.partition(".")
    if isinstance(data, Mapping):
        if path in data:
            return data[path]
        if dot and head in data:
            return lookup(data[head], rest, default)
    elif isinstance(data, list) and head.isdecimal() and int(head) < len(data):
        return lookup(data[int(head)], rest, default) if dot else data[int(head)]
    return default
