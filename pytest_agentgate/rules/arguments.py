"""A built-in rule's arguments: those that are written out, and those that each case supplies."""

import contextlib
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import dumps, structured
from pytest_agentgate.common.storage import adapter
from pytest_agentgate.common.validation import explain
from pytest_agentgate.model.case import Case
from pytest_agentgate.rules.outcomes import NothingToCheck


@dataclass(frozen=True, slots=True)
class FromCase:
    field: str
    optional: bool = False

    def of(self, case: Case) -> Any:
        if self.field == "expected":
            return case.expected
        return case.get(self.field) if self.optional else case[self.field]


def from_case(field: str, *, optional: bool = False) -> FromCase:
    """Stands for a rule's argument that each case supplies, such as its own budget.

    A blank field is an error. With `optional`, the rule does not apply to that case.

    Example: `rules.in_range("spend", max=rules.from_case("budget"))`
    """
    return FromCase(field, optional)


def shown(value: Any) -> str:
    if not isinstance(value, FromCase):
        return dumps(value)
    return f"case.get({value.field!r})" if value.optional else f"case[{value.field!r}]"


class Arguments:
    """Validated against their annotations: at once, or for each case where it supplies them."""

    def __init__(
        self, rule: str, signature: inspect.Signature, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._rule = rule
        self._parameters = parameters = signature.parameters
        for key in kwargs:
            if key not in parameters:
                raise UsageError(f"{rule}: unknown argument {key!r}; {suggestion(key, parameters)}")
        # Where the first argument is the only positional one, `f("a", "b")` means `f(["a", "b"])`.
        if len(args) > 1 and sum(p.kind != p.KEYWORD_ONLY for p in parameters.values()) == 1:
            args = (list(args),)
        try:
            written = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise UsageError(f"{rule}: {error}") from None
        defaults = {k: p.default for k, p in parameters.items() if isinstance(p.default, FromCase)}
        self.given = defaults | written
        self._per_case = {k: v for k, v in self.given.items() if isinstance(v, FromCase)}
        self.fixed = {
            key: self._validated(key, value)
            for key, value in self.given.items()
            if key not in self._per_case
        }

    @property
    def fields(self) -> frozenset[str]:
        """Those of the case that it reads."""
        return frozenset(source.field for source in self._per_case.values())

    def of(self, case: Case) -> dict[str, Any]:
        """Raises `NothingToCheck` where an optional field is blank."""
        if not self._per_case:
            return self.fixed
        if any(s.optional and _is_blank(s.of(case)) for s in self._per_case.values()):
            raise NothingToCheck
        return self.fixed | {key: self._supplied(key, case) for key in self._per_case}

    def check_cases(self, cases: Sequence[Case]) -> None:
        """A misspelt optional field would turn the rule off everywhere."""
        for source in self._per_case.values():
            name = source.field
            if source.optional and name != "expected" and not any(name in c for c in cases):
                known = {str(key) for case in cases for key in case.row}
                raise UsageError(
                    f"{self._rule}: no case has a field {name!r}; {suggestion(name, known)}"
                )

    def _supplied(self, key: str, case: Case) -> Any:
        source = self._per_case[key]
        value = source.of(case)
        origin = f" (the case's {source.field!r})"
        if _is_blank(value):
            raise UsageError(
                f"{key}{origin} is empty; fill it in, or give `from_case` the option `optional`"
            )
        with contextlib.suppress(UsageError):
            return self._validated(key, value)
        return self._validated(key, structured(value), origin)

    def _validated(self, key: str, value: Any, origin: str = "") -> Any:
        try:
            return adapter(self._parameters[key].annotation).validate_python(value)
        except ValidationError as error:
            raise UsageError(f"{self._rule}: {key}{origin}: {explain(error)}") from None


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())
