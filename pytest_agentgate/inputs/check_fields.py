"""Fields of a row that read as checks. One that nothing applies must not pass unnoticed."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.fields import COLUMNS
from pytest_agentgate.inputs.table_layout import name_key

# All names here are in the form that `name_key` gives.
_CHECKS = re.compile(
    r"assert|^(checks?|rule|rubrics?|graders?|evaluators?|scorers?|validators?|expectations?)$"
    r"|criteria$|criterion$|^(hard|soft)(rules?|checks?)$|断言|校验规则|检查项"
)
_OWN_NAMES = ("hardgate", "softgate", "criteria")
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


def unread_expectations(rows: Iterable[Mapping[Any, Any]], read: Iterable[str]) -> list[str]:
    """The filled fields such as `expected_tools` that are not among the paths `read` by rules."""
    known = {name_key(path.partition(".")[0]) for path in read}
    filled = dict.fromkeys(key for row in rows for key, value in row.items() if value is not None)
    return [
        str(key)
        for key in filled
        if reads_as_expectation(folded := name_key(str(key)))
        and folded not in known
        and folded not in COLUMNS
    ]
