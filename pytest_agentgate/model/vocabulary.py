"""The closed sets of words that results are stated in."""

from typing import Literal, get_args

Layer = Literal["prompt", "context", "tools", "reasoning", "business"]
Dimension = Literal[
    "format", "facts", "reasoning", "decision", "tool_execution", "stability", "business_effect"
]
Kind = Literal[
    "regular",
    "regression",
    "bad_case",
    "online",
    "adversarial",
    "red_team",
    "safety",
    "judge_validation",
]
Split = Literal["train", "validation", "generalization", "online"]
CaseDecision = Literal["pass", "fail", "needs_review", "error"]
KnownCause = Literal[Layer, "judge", "environment", "test"]
Cause = Literal[KnownCause, "unknown"]
Decision = Literal["pass", "block", "needs_review"]

LAYERS: tuple[Layer, ...] = get_args(Layer)
CAUSES: tuple[Cause, ...] = get_args(KnownCause)
KINDS: tuple[Kind, ...] = get_args(Kind)
SPLITS: tuple[Split, ...] = get_args(Split)
NEVER_TOLERATED: frozenset[Kind] = frozenset({"bad_case", "red_team", "safety"})

DEFAULT_DIMENSION: dict[Layer, Dimension] = {
    "prompt": "format",
    "context": "facts",
    "tools": "tool_execution",
    "reasoning": "reasoning",
    "business": "business_effect",
}
