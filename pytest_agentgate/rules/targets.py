"""What a rule looks at: the output, a field of it, or a field of a tool's arguments."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator

from pytest_agentgate.common.jsonio import plain, structured
from pytest_agentgate.model.case import lookup
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Broken
from pytest_agentgate.rules.outcomes import NothingToCheck
from pytest_agentgate.rules.tool_names import calls_of, is_pattern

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


def targets(
    run: Run, field: str | None, tool: str | None, *, required: bool = False
) -> Iterator[Target]:
    """One target for the output, or one for each call of `tool`.

    A missing field is a failure. But a pattern such as `*` covers tools with other arguments,
    so it passes over the calls that lack the field, unless that is `required`.
    """
    if tool is None:
        sources = [Target("the output", run.output, run.output_step)]
    else:
        calls = calls_of(run, tool)
        if field is not None and is_pattern(tool) and not required:
            calls = [call for call in calls if _find(plain(call.args), field) is not _ABSENT]
            if not calls:
                raise NothingToCheck
        sources = [Target(f"the arguments of {c.name}", c.args, c.step) for c in calls]
    for label, data, step in sources:
        data = data if isinstance(data, str) else plain(data)
        if field is None:
            yield Target(label, data, step)
            continue
        value = _find(structured(data), field)
        if value is _ABSENT:
            raise Broken(f"a field {field!r} in {label}", f"none in {data!r}", step)
        yield Target(f"{field} in {label}", value, step)


def items(run: Run, field: str | None, tool: str | None) -> list[Target]:
    """As `targets`, with each item of a list as a target of its own."""
    found = [
        Target(label, item, step)
        for label, value, step in targets(run, field, tool)
        for item in each(value)
    ]
    if not found:
        raise NothingToCheck
    return found


def _find(data: Any, field: str) -> Any:
    if not _QUERY.search(field):
        return lookup(data, field, _ABSENT)
    import jmespath

    # JMESPath drops missing values from a projection, which would let them pass unchecked.
    head, star, rest = field.partition("[*].")
    if star and "|" not in rest and "(" not in head:
        listed = _find(data, head) if head else data
        if not isinstance(listed, list):
            return _ABSENT
        found = [_find(item, rest) for item in listed]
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
