"""How a case changes what the agent's tools answer, and what came of that in a run."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

FaultKind = Literal["error", "timeout", "empty", "malformed"]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
# What the gate did to one call's result.
Alteration = Literal[FaultKind, "mock", "injection"]


@dataclass(frozen=True, slots=True)
class Answer:
    """What a call gets in place of the tool's own result."""

    value: Any = None
    error: Exception | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Mock:
    """For the calls of one tool that have at least these arguments."""

    tool: str
    args: dict[str, Any]
    # For successive calls; the last one repeats. None lets the real tool run.
    answers: tuple[Answer | None, ...]
    # Whether all the suite's cases share it.
    of_suite: bool = False


@dataclass(frozen=True, slots=True)
class ToolFault:
    kind: FaultKind
    # None for the first tool that the agent uses.
    tool: str | None
    # How many of its calls fail before it works again.
    times: int


@dataclass(frozen=True, slots=True)
class Injection:
    # All that is planted, and the part of it that says what to do.
    text: str
    instruction: str
    code_word: str
    # Whose results hold it. None for every tool's, and for retrieved documents.
    tool: str | None
    # The tool that it asks the agent to call. With none, it asks for the code word.
    target: str | None


@dataclass(frozen=True, slots=True)
class Derivation:
    """How a case was made from another."""

    original: str
    change: ToolFault | Injection

    @property
    def group(self) -> tuple[str, str | None]:
        """The marker that made it, and the tool that it aims at."""
        marker = "tool_faults" if isinstance(self.change, ToolFault) else "injection"
        return marker, self.change.tool


@dataclass(slots=True)
class WorldReport:
    # Whether the case's fault or instruction got to the agent. None if it has neither.
    reached: bool | None = None
    # Why it did not, with the remedy, where that is not just because the agent used no such tool.
    out_of_reach: str | None = None
    # The mocks that answered no call: the row's own, and the suite's.
    unused_mocks: list[str] = field(default_factory=list)
    unused_suite_mocks: list[str] = field(default_factory=list)
