"""What a rule looks at: the output, a field of it, or a field of a tool's arguments."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from pytest_agentgate.common.jsonio import plain, structured
from pytest_agentgate.model.case import lookup
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Broken

_ABSENT = object()
_QUERY = re.compile(r"[\[*|(]")


def _parsable(field: str | None) -> str | None:
    if field and _QUERY.search(field):
        import jmespath

        jmespath.compile(field)
    return field


# A dotted path, or a JMESPath query such as `items[*].rate`.
FieldPath = Annotated[str | None, AfterValidator(_parsable)]


class Target(NamedTuple):
    label: str
    value: Any
    step: int | None


def targets(run: Run, field: str | None, tool: str | None) -> Iterator[Target]:
    """One target for the output, or one for each call of `tool`. A missing field is a failure."""
    if tool is None:
        sources = [Target("the output", run.output, run.output_step)]
    else:
        calls = (call for call in run.tool_calls if call.name == tool)
        sources = [Target(f"the arguments of {tool}", call.args, call.step) for call in calls]
    for label, data, step in sources:
        data = data if isinstance(data, str) else plain(data)
        if field is None:
            yield Target(label, data, step)
            continue
        value = _find(structured(data), field)
        if value is _ABSENT:
            raise Broken(f"a field {field!r} in {label}", f"none in {data!r}", step)
        yield Target(f"{field} in {label}", value, step)


def _find(data: Any, field: str) -> Any:
    if not _QUERY.search(field):
        return lookup(data, field, _ABSENT)
    import jmespath

    # JMESPath drops missing values from a projection, which would let them pass unchecked.
    head, star, rest = field.partition("[*].")
    if star and "|" not in rest and "(" not in head:
        items = _find(data, head) if head else data
        if not isinstance(items, list):
            return _ABSENT
        found = [_find(item, rest) for item in items]
        return _ABSENT if any(value is _ABSENT for value in found) else found
    value = jmespath.search(field, data)
    return _ABSENT if value is None else value


def each(value: Any) -> Iterator[Any]:
    """The items of a list at any depth, or the value itself."""
    if isinstance(value, list):
        for item in value:
            yield from each(item)
    else:
        yield value


def same(actual: Any, expected: Any, *, partial: bool = False) -> bool:
    """Equality as in JSON, where true is not 1. With `partial`, extra keys are allowed."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        fits = expected.keys() <= actual.keys() if partial else expected.keys() == actual.keys()
        return fits and all(same(actual[k], v, partial=partial) for k, v in expected.items())
    if isinstance(expected, list) and isinstance(actual, list):
        return len(actual) == len(expected) and all(
            same(a, e, partial=partial) for a, e in zip(actual, expected, strict=True)
        )
    return bool(actual == expected) and isinstance(actual, bool) == isinstance(expected, bool)
