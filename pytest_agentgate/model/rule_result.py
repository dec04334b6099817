"""What one rule made of one run."""

from dataclasses import dataclass
from typing import Literal

from pytest_agentgate.model.vocabulary import Dimension, Layer


@dataclass(slots=True)
class RuleResult:
    name: str
    status: Literal["pass", "fail", "error"]
    layer: Layer
    dimension: Dimension
    message: str = ""
    expected: str | None = None
    actual: str | None = None
    step: int | None = None
