"""Which traces are graded: a time window, filters and a sample."""

import operator
import re
import time
from collections.abc import Callable
from hashlib import sha256
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import as_text
from pytest_agentgate.common.text import clip
from pytest_agentgate.inputs.values import clear_date, unix_nanoseconds
from pytest_agentgate.model.case import Case, lookup
from pytest_agentgate.suite.file import OnlineSpec

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) *([smhdw])(?:ec|econd|in|inute|r|our|ay|eek)?s? *", re.I)
_FILTER = re.compile(r"\s*([^=!<>~]+?)\s*(!=|!~|<=|>=|==|=|<|>|~)\s*(.*?)\s*", re.S)
_ORDER: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_OF_CASE: dict[str, Callable[[Case], Any]] = {
    "id": lambda case: case.id,
    "input": lambda case: case.input,
    "kind": lambda case: case.kind,
    "tag": lambda case: list(case.tags),
    "tags": lambda case: list(case.tags),
    "output": lambda case: case.run and case.run.text,
    "tool": lambda case: case.run and [call.name for call in case.run.tool_calls],
    "model": lambda case: case.run and case.run.model,
    "latency": lambda case: case.run and case.run.latency,
    "tokens": lambda case: case.run and case.run.tokens,
}


class Filter:
    """`name=value`, with `!=`, `~` (contains), `!~`, `<`, `<=`, `>` or `>=` in place of `=`."""

    def __init__(self, text: str) -> None:
        if not (match := _FILTER.fullmatch(text)):
            raise UsageError(f"the filter {text!r} needs a name and a value, as in tool=refund")
        self.name, self._relation, value = match.groups()
        self._value = value.strip("'\"").casefold()
        self._number = _number(value)
        if self._relation in _ORDER and self._number is None:
            raise UsageError(f"the filter {text!r} needs a number after {self._relation}")
        self.ever_tried = self.ever_found = False

    def holds(self, case: Case) -> bool:
        found = _OF_CASE[self.name](case) if self.name in _OF_CASE else None
        for place in (case.row, case.get("attributes")):
            found = lookup(place, self.name) if found is None else found
        self.ever_tried, self.ever_found = True, self.ever_found or found is not None
        values = found if isinstance(found, list) else [] if found is None else [found]
        return any(map(self._matches, values)) != self._relation.startswith("!")

    def _matches(self, value: Any) -> bool:
        if compare := _ORDER.get(self._relation):
            return (number := _number(value)) is not None and compare(number, self._number)
        text = as_text(value).casefold()
        if self._relation.endswith("~"):
            return self._value in text
        return text == self._value or (type(value) in (int, float) and value == self._number)


class TraceFilters:
    def __init__(self, spec: OnlineSpec, seed: int) -> None:
        self._spec, self._seed = spec, seed
        self._filters = [Filter(text) for text in spec.where]
        self._since = _bound(spec.since, "--since") if spec.since else None
        self._until = _bound(spec.until, "--until") if spec.until else None
        if self._since and self._until and self._since >= self._until:
            raise UsageError("--since must be earlier than --until; swap them")
        self.narrowed = [
            f"{name} {value}"
            for name, values in (
                ("since", [spec.since]),
                ("until", [spec.until]),
                ("where", spec.where),
                ("sample", [spec.sample if spec.sample < 1 else None]),
                ("limit", [spec.limit]),
            )
            for value in values
            if value
        ]

    def takes(self, case: Case) -> bool:
        if not self.narrowed:
            return True
        # Each filter looks at each case, so that a name which no case has can be told.
        held = [one.holds(case) for one in self._filters]
        sampled = self._spec.sample == 1 or self.rank(case.id) < self._spec.sample
        return all(held) and self._in_window(case) and sampled

    def rank(self, case_id: str) -> float:
        """From 0 to 1, by the id and the seed alone: a larger sample holds a smaller one."""
        hashed = sha256(f"{self._seed}\0{case_id}".encode(errors="replace")).digest()
        return int.from_bytes(hashed[:6]) / 2**48

    def check_names(self) -> None:
        for one in self._filters:
            if one.ever_tried and not one.ever_found:
                raise UsageError(
                    f"no trace has the field {one.name!r} that a filter names; use one of "
                    f"{', '.join(_OF_CASE)}, an attribute, or a field of the rows"
                )

    def _in_window(self, case: Case) -> bool:
        if self._since is None and self._until is None:
            return True
        if (stamp := case.get("timestamp")) is None:
            raise UsageError(
                f"{case.file}: case {case.id!r} has no `timestamp` for the time window; "
                "add it, or map it with --field timestamp=NAME"
            )
        when = _moment(stamp, f"{case.file}: the timestamp of case {case.id!r}")
        after = self._since is None or when >= self._since
        return after and (self._until is None or when < self._until)


def _bound(text: str, flag: str) -> float:
    """`4h` and `1d 12h` are that long ago."""
    if not _DURATION.sub("", text.strip()):
        ago = sum(float(n) * _SECONDS[unit.lower()] for n, unit in _DURATION.findall(text))
        return time.time() - ago
    return _moment(text, flag, ", or a duration such as 4h")


def _moment(value: Any, what: str, also: str = "") -> float:
    """Unix seconds. A time with no zone is local."""
    if (number := _number(value)) and (nanoseconds := unix_nanoseconds(number)):
        return nanoseconds / 1e9
    if when := clear_date(str(value)):
        return when.timestamp()
    raise UsageError(
        f"{what} is {clip(str(value), 60)!r}, which is no clear time; "
        f"write 2027-01-31T08:00:00Z{also}"
    )


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None
