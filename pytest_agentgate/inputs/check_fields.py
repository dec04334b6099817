"""Fields of a row that read as checks. One that nothing applies must not pass unnoticed."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import structured
from pytest_agentgate.inputs.fields import COLUMNS
from pytest_agentgate.inputs.table_layout import name_key

# All names here are in the form that `name_key` gives.
_CHECKS = re.compile(
    r"assert|^(checks?|rule|rubrics?|graders?|evaluators?|scorers?|validators?|expectations?)$"
    r"|criteria$|criterion$|^(hard|soft)(rules?|checks?)$|断言|校验规则|检查项"
)
_OWN_NAMES = ("hardgate", "softgate", "criteria")
_CHECK_FIELDS = ("hard_gate", "soft_gate", "criteria")
# Messages and metadata hold other people's keys too, so only these count there.
_ONLY_CHECKS = frozenset({"hard_gate", "soft_gate", "assert", "assertions"})
_EXPECTATION = re.compile(r"^(expected|must|should|forbidden|required|期望|预期|必须|禁止|不得)")


class UncheckedFieldWarning(UserWarning):
    """A dataset states an expectation that no rule of the suite reads."""


@lru_cache(maxsize=4096)
def reads_as_checks(key: str) -> bool:
    """Whether the name is that of a list of checks, such as `assertions`, or a misspelt one."""
    return bool(_CHECKS.search(key) or get_close_matches(key, _OWN_NAMES, 1, 0.85))


def reads_as_expectation(key: str) -> bool:
    """Whether the name is that of a value for a rule to use, such as `must_say`."""
    return bool(_EXPECTATION.search(key))


def refuse_unread_checks(data: Mapping[Any, Any], keys: Iterable[Any]) -> None:
    for key in keys:
        if data[key] not in (None, "", [], {}):
            raise UsageError(
                f"the field {key!r} looks like checks, which nothing would apply; write rules "
                "under `hard_gate` or `soft_gate`, and sentences for the judge under `criteria` "
                f"(fields={{'criteria': {key!r}}} reads this one as those; if it is your own, "
                f"pass fields={{{key!r}: None}})"
            )


def refuse_checks_in_turns(turns: Any) -> None:
    """A turn's checks are applied only under their exact names."""
    for number, turn in enumerate(_messages(turns), 1):
        for key in turn if "input" in turn or "role" in turn else ():
            folded = name_key(str(key))
            looks_so = reads_as_checks(folded) or COLUMNS.get(folded) in _CHECK_FIELDS
            if looks_so and key not in _CHECK_FIELDS and turn[key]:
                raise UsageError(
                    f"turn {number}: {key!r} looks like checks, which nothing would apply; write "
                    "rules under `hard_gate` or `soft_gate`, and sentences under `criteria`"
                )


def refuse_checks_in_messages(name: str, messages: Any) -> None:
    for number, message in enumerate(_messages(messages), 1):
        if "role" in message and (key := _held_checks(message)):
            raise UsageError(
                f"message {number} of `{name}` has {key!r}, which nothing would apply; "
                "put checks on the row, or on one of its `turns`"
            )


def refuse_checks_in_metadata(data: Mapping[Any, Any], names: Iterable[Any]) -> None:
    for name in names:
        metadata = structured(data[name])
        if isinstance(metadata, Mapping) and (key := _held_checks(metadata)):
            raise UsageError(
                f"the field {name!r} holds {key!r}, which nothing would apply; move it up to "
                f"the row, or pass fields={{{name!r}: None}} if it is your own"
            )


def _held_checks(data: Mapping[Any, Any]) -> str | None:
    if _ONLY_CHECKS.isdisjoint(data):
        return None
    return next((key for key in data if key in _ONLY_CHECKS and data[key]), None)


def _messages(value: Any) -> list[Mapping[Any, Any]]:
    """The items of a list in their places, with an empty mapping for any that is no mapping."""
    value = structured(value)
    if not isinstance(value, list):
        return []
    return [item if isinstance(item, dict) else {} for item in value]


def unread_expectations(rows: Iterable[Mapping[Any, Any]], read: Iterable[str]) -> list[str]:
    """The filled fields such as `expected_tools` that are not among the paths `read` by rules."""
    known = {name_key(path.partition(".")[0]) for path in read}
    filled = dict.fromkeys(
        key
        for row in rows
        for part in (row, *(turn for turn in _messages(row.get("turns")) if "input" in turn))
        for key, value in part.items()
        if value is not None
    )
    return [
        str(key)
        for key in filled
        if reads_as_expectation(folded := name_key(str(key)))
        and folded not in known
        and folded not in COLUMNS
    ]
