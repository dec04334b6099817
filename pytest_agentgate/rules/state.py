"""The rule on the state that the agent left behind."""

import math
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from decimal import Decimal
from fnmatch import fnmatchcase
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from pytest_agentgate.common.jsonio import dumps, plain, structured
from pytest_agentgate.common.text import clip, counted
from pytest_agentgate.common.validation import OneOrMany
from pytest_agentgate.inputs.transcripts.shapes import is_model
from pytest_agentgate.model.case import lookup
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Broken, FromCase, builtin
from pytest_agentgate.rules.outcomes import NothingToCheck
from pytest_agentgate.rules.targets import same
from pytest_agentgate.rules.tool_matching import pair_freely

_EXPECTED_STATE: Any = FromCase("expected_state")
_ABSENT: Any = object()
_MOST_SHOWN = 12


class _Members(list[Any]):
    """A set's items, which have no order."""


class _DecimalText(str):
    """A decimal, which a case may expect as this text or as a number."""


def state_data(state: Any) -> Any:
    """As JSON's data. An ordinary object counts as its public attributes."""
    return plain(_opened(state))


def _opened(value: Any, depth: int = 0) -> Any:
    """JSON's data, in which sets and decimals can still be told."""
    if value is None or type(value) in (str, int, bool):
        return value
    if depth > 50 or isinstance(value, str | int | float):
        return plain(value)
    if isinstance(value, Decimal):
        return _DecimalText(value)
    if isinstance(value, BaseModel):
        return _opened(value.model_dump(by_alias=True), depth + 1)
    if is_dataclass(value) and not isinstance(value, type):
        return _opened({f.name: getattr(value, f.name) for f in fields(value)}, depth + 1)
    if isinstance(value, dict):
        return {_key(key): _opened(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_opened(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return _Members(sorted((_opened(item, depth + 1) for item in value), key=dumps))
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return _opened(public, depth + 1) if public and not is_model(value) else plain(value)


def _key(key: Any) -> str:
    return key if type(key) is str else str(next(iter(plain({key: None}))))


def _same_number(actual: Any, expected: Any) -> bool:
    """But for the rounding of floats: a balance of 0.1 + 0.2 is 0.3."""
    pair = (actual, expected)
    if not all(type(value) in (int, float, _DecimalText) for value in pair):
        return False
    if float not in map(type, pair):
        return Decimal(actual) == Decimal(expected)
    return math.isclose(float(actual), float(expected), rel_tol=1e-15, abs_tol=1e-9)


@builtin("business", "business_effect")
def state_matches(
    run: Run,
    expected: Annotated[Any, BeforeValidator(structured)] = _EXPECTED_STATE,
    *,
    field: str | None = None,
    partial: bool = False,
    ordered: bool = True,
    ignore: OneOrMany[str] | None = None,
) -> None:
    """`run.state`, or its `field`, equals the case's `expected_state`.

    With `partial`, it may have keys that are not expected. `ignore` lists paths, in which `*`
    stands for anything.

    Example: `rules.state_matches(ignore="orders.*.updated_at")`
    """
    if run.state is None:
        raise NothingToCheck
    actual = _opened(run.state)
    if field:
        actual = lookup(actual, field, _ABSENT)
    comparison = _Comparison(partial, ordered, ignore or [])
    if found := list(comparison.differences(actual, _opened(expected), field or "")):
        more = [f"and {len(found) - _MOST_SHOWN:,} more"] if len(found) > _MOST_SHOWN else []
        summary = f"{counted(len(found), 'difference')}: "
        failure = Broken("the expected state", summary + "; ".join(found[:_MOST_SHOWN]))
        failure.args = (summary + ";\n".join(found[:_MOST_SHOWN] + more),)
        raise failure


class _Comparison:
    def __init__(self, partial: bool, ordered: bool, ignore: list[str]) -> None:
        self._partial, self._ordered, self._ignore = partial, ordered, ignore

    def differences(self, actual: Any, expected: Any, path: str) -> Iterator[str]:
        if any(fnmatchcase(path, pattern) for pattern in self._ignore):
            return
        if (actual == expected and same(actual, expected)) or _same_number(actual, expected):
            return
        place = path or "the state"
        if isinstance(actual, dict) and isinstance(expected, dict):
            for key in expected if self._partial else {**expected, **actual}:
                found, wanted = actual.get(key, _ABSENT), expected.get(key, _ABSENT)
                yield from self.differences(found, wanted, _below(path, key))
        elif isinstance(actual, list) and isinstance(expected, list):
            for number, found, wanted in self._paired(actual, expected, path):
                yield from self.differences(found, wanted, _below(path, number))
        elif actual is _ABSENT:
            yield f"{place} is missing; expected {_shown(expected)}"
        elif expected is _ABSENT:
            yield f"{place} is not expected: {_shown(actual)}"
        else:
            yield f"{place} is {_shown(actual)}; expected {_shown(expected)}"

    def _paired(
        self, actual: list[Any], expected: list[Any], path: str
    ) -> Iterator[tuple[int, Any, Any]]:
        """The items to compare, by their place in `actual`."""
        found, wanted = dict(enumerate(actual)), list(expected)
        if not self._ordered or isinstance(actual, _Members) or isinstance(expected, _Members):

            def fits(item: Any, place: int) -> bool:
                return not any(self.differences(actual[place], item, _below(path, place)))

            twins = pair_freely(expected, range(len(actual)), fits)
            found = {place: item for place, item in found.items() if place not in twins}
            matched = set(twins.values())
            wanted = [item for number, item in enumerate(expected) if number not in matched]
        for turn, (place, item) in enumerate(found.items()):
            yield place, item, wanted[turn] if turn < len(wanted) else _ABSENT
        for place, item in enumerate(wanted[len(found) :], len(actual)):
            yield place, _ABSENT, item


def _below(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _shown(value: Any) -> str:
    return clip(dumps(value), 100)
