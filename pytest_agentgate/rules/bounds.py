"""Rules that bound a value: by another number, by its size, or by what it must not be."""

import math
from typing import Any

from pytest_agentgate.common.jsonio import as_text, dumps, plain
from pytest_agentgate.common.validation import Whole
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Broken, builtin
from pytest_agentgate.rules.targets import FieldPath, each, items, same, targets
from pytest_agentgate.rules.values import Number, as_number, limits, range_in_words

# 0.3 * 3 is 0.8999999999999999, and 0.9 must count as within it.
SLACK = 1e-9


@builtin("reasoning", "decision", any_of=("min", "max"))
def in_proportion(
    run: Run,
    field: FieldPath = None,
    *,
    to: Number,
    min: Number | None = None,
    max: Number | None = None,
    tool: str | None = None,
) -> None:
    """The number lies from `min` times `to` up to `max` times `to`.

    Example: `rules.in_proportion("spend", to=rules.from_case("budget"), max=1.1)`
    """
    factors = limits(min, max)
    low, high = (factor if math.isinf(factor) else factor * to for factor in factors)
    for label, actual, step in items(run, field, tool):
        if not low - SLACK * abs(low) <= as_number(actual) <= high + SLACK * abs(high):
            raise Broken(f"{label} {range_in_words(low, high)}", repr(actual), step)


@builtin("prompt", "format", any_of=("min", "max"))
def item_count(
    run: Run,
    field: FieldPath = None,
    min: Whole | None = None,
    max: Whole | None = None,
    *,
    tool: str | None = None,
) -> None:
    """The value is a list, whose length lies within the bounds.

    Example: `rules.item_count("offers", min=1, max=3)`
    """
    low, high = limits(min, max)
    for label, value, step in targets(run, field, tool):
        if not (isinstance(value, list) and low <= len(value) <= high):
            raise Broken(f"{label} to be a list of [{low:g}, {high:g}] items", repr(value), step)


@builtin("prompt", "format")
def min_length(
    run: Run, characters: Whole, *, field: FieldPath = None, tool: str | None = None
) -> None:
    """The text has at least this many characters.

    Example: `rules.min_length(20, field="reason")`
    """
    for label, value, step in targets(run, field, tool):
        if (length := len(as_text(value))) < characters:
            raise Broken(f"at least {characters:,} characters in {label}", f"{length:,}", step)


@builtin("reasoning", "decision", forbids=True)
def none_of(
    run: Run, values: list[Any], *, field: FieldPath = None, tool: str | None = None
) -> None:
    """Neither the value nor any item of a list is among these.

    Example: `rules.none_of("cancelled", "unknown", field="status")`
    """
    banned = plain(values)
    for label, value, step in targets(run, field, tool):
        for actual in each(value):
            if any(same(actual, option) for option in banned):
                raise Broken(f"{label} to be none of {dumps(banned)}", repr(actual), step)
