"""What one rule made of one run."""

from dataclasses import dataclass
from typing import Literal

from pytest_agentgate.model.vocabulary import Dimension, Layer

_WORDING = {"pass": "holds", "fail": "is broken", "unknown": "is unknown", "error": "raised"}


@dataclass(slots=True)
class RuleResult:
    name: str
    # "unknown" where the gate had no view of what the rule is about.
    status: Literal["pass", "fail", "unknown", "error"]
    layer: Layer
    dimension: Dimension
    message: str = ""
    expected: str | None = None
    actual: str | None = None
    step: int | None = None
    # Whether breaking it is a soft failure, which thresholds and the baseline decide.
    soft: bool = False
    # False for a pass with nothing to look at, such as a bound on a tool that was not called.
    applied: bool = True
    # It did not apply for lack of documents, and this run does not prove that they would show.
    # If it applies to no case of its suite, the gate had no view of them.
    assumed_view: bool = False
    # From 0 to 1, where the rule measures.
    value: float | None = None
    # Whether a failure shows that `layer` is at fault, and not just where such rules belong.
    locates: bool = False
    # Whether it asks for the job to be done, so that a failed tool may be why it broke.
    needs_success: bool = False
    # Whether it failed on personal data, which stored files must then mask.
    caught_pii: bool = False

    @property
    def is_hard_failure(self) -> bool:
        return self.status == "fail" and not self.soft

    @property
    def is_hard_unknown(self) -> bool:
        """No threshold, baseline or xfail tolerates such a result."""
        return self.status == "unknown" and not self.soft

    @property
    def decided(self) -> bool:
        """Whether the rule really checked this run."""
        return self.applied and self.status in ("pass", "fail")

    @property
    def wording(self) -> str:
        """The result as the end of a sentence that starts with the rule's name."""
        return _WORDING[self.status] if self.applied else "did not apply"
