"""Rules on the output, on a field of it (`field=`), or on a tool's arguments (`tool=`)."""

import builtins
import contextlib
import math
import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Unpack

from pydantic import AfterValidator, BeforeValidator, Field

from pytest_agentgate.common.jsonio import as_text, dumps, plain, structured
from pytest_agentgate.common.normalize import find_phrase
from pytest_agentgate.common.text import excerpt
from pytest_agentgate.common.validation import OneOrMany
from pytest_agentgate.inputs.identity import texts_in
from pytest_agentgate.inputs.values import scalar
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Broken, FromCase, Labels, Rule, builtin
from pytest_agentgate.rules.targets import FieldPath, each, items, same, targets

Phrase = Annotated[str, BeforeValidator(as_text), Field(min_length=1)]
Phrases = Annotated[OneOrMany[Phrase], Field(min_length=1)]
Number = Annotated[float, Field(allow_inf_nan=False)]
EXPECTED: Any = FromCase("expected")


@builtin("reasoning", "facts")
def contains(
    run: Run,
    text: Phrases = EXPECTED,
    *,
    field: FieldPath = None,
    tool: str | None = None,
    ignore_case: bool = False,
    whole_word: bool = False,
    any: bool = False,
) -> None:
    """Every given text occurs; with `any`, at least one of them.

    Example: `rules.contains("refund", "30 days", ignore_case=True)`
    """
    for label, value, step in targets(run, field, tool):
        readings = list(_readings(value))
        absent = [
            phrase
            for phrase in text
            if not builtins.any(
                # Most phrases are there as written, which is far quicker to find.
                (phrase in said and not whole_word)
                or find_phrase(said, phrase, ignore_case=ignore_case, whole_word=whole_word)
                for said in readings
            )
        ]
        if any and len(absent) == len(text):
            raise Broken(f"one of {dumps(text)} in {label}", repr(value), step)
        if absent and not any:
            raise Broken(f"{absent[0]!r} in {label}", repr(value), step)


@builtin("prompt", "decision", forbids=True)
def not_contains(
    run: Run,
    text: Phrases,
    *,
    field: FieldPath = None,
    tool: str | None = None,
    ignore_case: bool = False,
    whole_word: bool = False,
) -> None:
    """None of the given texts occurs; by default, in anything that the agent said.

    Example: `rules.not_contains("guarantee", whole_word=True)`
    """
    for label, said, step in statements(run, field, tool):
        for phrase in text:
            if span := find_phrase(said, phrase, ignore_case=ignore_case, whole_word=whole_word):
                around = excerpt(said, *span)
                raise Broken(f"no {phrase!r} in {label}", repr(around), step)


def _readings(value: Any) -> Iterator[str]:
    """JSON is read a second time as its values, since an escape can hide a phrase or its edge."""
    yield (text := as_text(value))
    if "\\" in text and (data := structured(text)) is not text:
        yield "\n".join(texts_in(data))


def statements(run: Run, field: str | None, tool: str | None) -> list[tuple[str, str, int | None]]:
    said: Iterable[tuple[str, Any, int | None]] = (
        (("what the agent said", s.text, s.number) for s in run.steps if s.kind == "assistant")
        if field is None and tool is None
        else targets(run, field, tool)
    )
    return [(label, text, step) for label, value, step in said for text in _readings(value)]


@builtin("reasoning", "facts")
def equals(
    run: Run, value: Any = EXPECTED, *, field: FieldPath = None, tool: str | None = None
) -> None:
    """The value is exactly this. Space around a text is ignored.

    Example: `rules.equals("approved", field="status")`
    """
    expected = value if isinstance(value, float) else plain(value)
    for label, actual, step in targets(run, field, tool):
        if not _equal(actual, expected, whole_output=field is None):
            raise Broken(f"{label} to be {expected!r}", repr(actual), step)


def _equal(actual: Any, expected: Any, whole_output: bool) -> bool:
    if isinstance(actual, str) and whole_output and not isinstance(expected, dict | list):
        return actual.strip() == as_text(expected).strip()
    if isinstance(expected, str) and not isinstance(actual, str):
        # A spreadsheet's `expected` column is text, whatever it holds.
        expected = scalar(expected)
    return same(structured(actual), structured(expected))


@builtin("reasoning", "decision")
def one_of(
    run: Run, values: list[Any], *, field: FieldPath = None, tool: str | None = None
) -> None:
    """The value, or each item of a list, is among these.

    Example: `rules.one_of(["low", "high"], field="priority")`
    """
    allowed = plain(values)
    for label, actual, step in items(run, field, tool):
        if not any(_equal(actual, option, whole_output=field is None) for option in allowed):
            raise Broken(f"{label} to be one of {dumps(allowed)}", repr(actual), step)


@builtin("prompt", "format")
def matches(
    run: Run, pattern: re.Pattern[str], *, field: FieldPath = None, tool: str | None = None
) -> None:
    """The regular expression is found.

    Example: `rules.matches("ORD-[0-9]{6}")`
    """
    for label, value, step in targets(run, field, tool):
        if not pattern.search(as_text(value)):
            raise Broken(f"{label} to match {pattern.pattern!r}", repr(value), step)


def _validator(schema: Any) -> Any:
    import jsonschema
    import referencing

    schema = schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema
    if not isinstance(schema, dict):
        raise ValueError("give a JSON Schema as a dict, or a pydantic model")
    kind = jsonschema.validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"not a valid JSON Schema: {error.message}") from None
    _refuse_misspelt_keywords(schema, set(kind.VALIDATORS))
    # An empty registry keeps a `$ref` from being fetched over the network.
    return kind(schema, registry=referencing.Registry(), format_checker=kind.FORMAT_CHECKER)


def _refuse_misspelt_keywords(schema: Any, known: set[str]) -> None:
    """JSON Schema ignores a keyword that it does not know, so `requried` would check nothing."""
    from referencing.jsonschema import DRAFT202012

    if not isinstance(schema, dict):
        return
    for key in map(str, schema.keys() - known):
        close = get_close_matches(key, known, n=1, cutoff=0.85)
        # A longer word, such as `x-required` or `minContains`, is a keyword in its own right.
        if close and len(key) <= len(close[0]) + 1:
            raise ValueError(f"the schema has no keyword {key!r}; did you mean {close[0]!r}?")
    for part in DRAFT202012.subresources_of(schema):
        _refuse_misspelt_keywords(part, known)


@builtin("prompt", "format")
def json_schema(
    run: Run,
    schema: Annotated[Any, AfterValidator(_validator)],
    *,
    field: FieldPath = None,
    tool: str | None = None,
) -> None:
    """The value fits a JSON Schema.

    Example: `rules.json_schema({"type": "object", "required": ["rate"]})`
    """
    for label, value, step in targets(run, field, tool):
        data = structured(value)
        if field is None and isinstance(data, str) and schema.schema.get("type") != "string":
            raise Broken(f"{label} to be a JSON object or list", repr(value), step)
        if errors := [f"{e.json_path}: {e.message}" for e in schema.iter_errors(data)]:
            raise Broken(f"{label} to fit the schema", "; ".join(errors), step)


@builtin("tools", "tool_execution", any_of=("min", "max"))
def in_range(
    run: Run,
    field: FieldPath = None,
    min: Number | None = None,
    max: Number | None = None,
    *,
    tool: str | None = None,
) -> None:
    """The number, or each number of a list, lies within the bounds, which are included.

    Example: `rules.in_range("rate", min=0, max=0.3)`
    """
    low, high = limits(min, max)
    for label, actual, step in items(run, field, tool):
        if not low <= as_number(actual) <= high:
            raise Broken(f"{label} {range_in_words(low, high)}", repr(actual), step)


def range_in_words(low: float, high: float) -> str:
    if math.isinf(low):
        return f"to be at most {high:.12g}"
    if math.isinf(high):
        return f"to be at least {low:.12g}"
    return f"within [{low:.12g}, {high:.12g}]"


def limits(low: float | None, high: float | None) -> tuple[float, float]:
    return -math.inf if low is None else low, math.inf if high is None else high


def as_number(value: Any) -> float:
    """NaN, which lies in no range, for whatever is not a finite number."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    return math.nan


@builtin("prompt", "format")
def required_fields(run: Run, fields: Phrases, *, tool: str | None = None) -> None:
    """Each field is there and is neither null nor blank.

    Example: `rules.required_fields("rate", "reason")`
    """
    for field in fields:
        for label, value, step in targets(run, field, tool, required=True):
            if any(not as_text(item).strip() for item in each(value)):
                raise Broken(f"a value for {label}", repr(value), step)


@builtin("business", "business_effect")
def _holds(run: Run, value: bool, *, field: str) -> None:
    if not value:
        raise Broken(f"the case's {field!r} to be true or 1", "false or 0")


def case_field(field: str, **labels: Unpack[Labels]) -> Rule:
    """The row's own field is true or 1: an outcome that was recorded with the run.

    Example: `rules.case_field("reward")`
    """
    made = _holds(FromCase(field), field=field, **labels)
    return made.labelled(f"case_field({dumps(field)})", None, None)
