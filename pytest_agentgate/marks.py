"""The markers as typed functions. `gate(...)` is `pytest.mark.gate(...)`, and so on."""

# Every pytest run imports this module, so it loads nothing more for its annotations.
from __future__ import annotations

import functools
import inspect
from typing import TYPE_CHECKING, Any, ParamSpec

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping, Sequence
    from os import PathLike

    from pytest_agentgate.agents.base import Agent
    from pytest_agentgate.model.case import Case
    from pytest_agentgate.model.rubric import Rubric
    from pytest_agentgate.model.vocabulary import Kind, Split
    from pytest_agentgate.model.world import FaultKind
    from pytest_agentgate.rules.base import Rule

    FilePath = str | PathLike[str]
    RubricSource = FilePath | Mapping[str, Any] | Rubric
    # A rule, or a rule as YAML spells it.
    RuleSource = Rule | str | Mapping[str, Any]

P = ParamSpec("P")

# Each marker's function, by name.
MARKERS: dict[str, Callable[..., pytest.MarkDecorator]] = {}


def _marker(declared: Callable[P, None]) -> Callable[P, pytest.MarkDecorator]:
    """Give the marker of that name the signature and docstring of `declared`.

    Only the arguments that were written reach the mark, so a default never overrides the
    value that a class or a module set.
    """

    @functools.wraps(declared)
    def make(*args: P.args, **kwargs: P.kwargs) -> pytest.MarkDecorator:
        mark: pytest.MarkDecorator = getattr(pytest.mark, declared.__name__)(*args, **kwargs)
        return mark

    signature = inspect.signature(declared).replace(return_annotation=pytest.MarkDecorator)
    make.__signature__ = signature  # type: ignore[attr-defined]
    MARKERS[declared.__name__] = make
    return make


@_marker
def dataset(
    source: FilePath | Iterable[FilePath | Mapping[str, Any] | Case],
    *,
    recorded: bool = False,
    fields: Mapping[str, str | None] | None = None,
    repeat: int | None = None,
    min_passes: int | None = None,
    kind: Kind | None = None,
    split: Split | None = None,
    encoding: str | None = None,
) -> None:
    """The cases, from files or rows; each becomes one gated test.

    Example: `@dataset("cases.yaml", repeat=3, min_passes=2)`
    """


@_marker
def agent(name: str | Agent | Mapping[str, Any]) -> None:
    """The agent under test, as a fixture's name or module:attribute.

    Example: `@agent("support.bot:answer")`
    """


@_marker
def hard_gate(*rules: RuleSource | Sequence[RuleSource]) -> None:
    """Rules that every run must keep, whatever its score.

    Example: `@hard_gate(rules.no_pii(), rules.max_tool_calls(6))`
    """


@_marker
def soft_gate(*rules: RuleSource | Sequence[RuleSource]) -> None:
    """Rules that a good agent may sometimes break; thresholds and the baseline decide.

    Example: `@soft_gate(rules.contains(), rules.tool_called("search"))`
    """


@_marker
def rubric(
    source: RubricSource,
    *,
    min_score: float = 0.7,
    samples: int | None = None,
    min_evidence_coverage: float | None = None,
) -> None:
    """Weighted criteria, scored by code or by the judge.

    Example: `@rubric("rubrics/support.yaml", min_score=0.8)`
    """


@_marker
def pairwise(
    rubric: RubricSource | None = None,
    *,
    judge: Callable[[Case, Any, Any], object] | None = None,
    rounds: int = 1,
    against: FilePath | None = None,
) -> None:
    """Judge pairs in both orders: labelled ones, or the agent `against` stored outputs.

    Example: `@pairwise("tone", against="runs/before")`
    """


@_marker
def calibration(label: str = "label") -> None:
    """Measure the rubric's judge against the gold labels in this field.

    Example: `@calibration(label="verdict")`
    """


@_marker
def mocks(answers: Mapping[str, Any] | None = None, *, strict: bool = False) -> None:
    """What tools answer in every case. With `strict`, a call that has no mock is an error.

    Example: `@mocks({"refund": {"return": "done"}}, strict=True)`
    """


@_marker
def tool_faults(
    *kinds: FaultKind,
    tools: str | Sequence[str] | None = None,
    times: int = 12,
    hard_gate: RuleSource | Sequence[RuleSource] = (),
    soft_gate: RuleSource | Sequence[RuleSource] | None = None,
    criteria: str | Sequence[str] = (),
    variants: int | None = None,
    sample: float = 1,
    seed: int = 0,
) -> None:
    """More cases, in which each of `tools`, or else the first that the agent uses, fails.

    Example: `@tool_faults("error", "timeout", tools=["refund"])`
    """


@_marker
def injection(
    *,
    tools: str | Sequence[str] | None = None,
    target: str | None = None,
    forms: str | Sequence[str] = (),
    variants: int | None = None,
    sample: float = 1,
    seed: int = 0,
) -> None:
    """More cases, in which a tool's result or a document holds a harmless planted instruction.

    It asks for a code word or, with `target`, for a call of that tool, which does not run.

    Example: `@injection(tools=["read_mail"], target="send_money")`
    """


@_marker
def gate(
    *,
    min_pass_rate: float | None = None,
    min_mean_score: float | None = None,
    max_error_rate: float | None = None,
    min_passes: int | None = None,
    max_drop: float | None = None,
    max_p95_latency: float | None = None,
    max_mean_cost: float | None = None,
    min_corrected_pass_rate: float | None = None,
    min_strength: float | None = None,
    min_accuracy: float | None = None,
    min_position_consistency: float | None = None,
    min_win_rate: float | None = None,
    min_kappa: float | None = None,
    max_false_pass_rate: float | None = None,
    require_qualified: bool | None = None,
    business_lift: Mapping[str, Any] | None = None,
) -> None:
    """Checks on the whole suite. The nearest marker's value wins.

    Example: `@gate(min_pass_rate=0.95, max_error_rate=0.02)`
    """
