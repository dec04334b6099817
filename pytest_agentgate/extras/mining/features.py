"""What can be read from the runs and their inputs, without a look at which side was chosen."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from pytest_agentgate.common.jsonio import dumps, plain, structured
from pytest_agentgate.extras.mining.candidates import Flags, Floats
from pytest_agentgate.extras.mining.labelled_pairs import LabelledPair
from pytest_agentgate.extras.mining.placeholders import placeholder_runs
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Broken
from pytest_agentgate.rules.targets import each, targets
from pytest_agentgate.rules.values import as_number

# Of each of these, the most common are looked at.
MOST_FIELDS = 80
MOST_INPUT_FIELDS = 30
MOST_TOOLS = 30
MOST_CATEGORIES = 12
_DEEPEST = 5
# A field or tool that fewer runs have can be no evidence.
_FEWEST_RUNS = 4
_MOST_CUTS = 24
_NEEDS_QUOTES = re.compile(r"[\[*|(]")


@dataclass
class Field:
    """A part of the output, or of a tool's arguments, as the built-in rules find it."""

    path: str | None
    tool: str | None
    # For each run: its value, or one for each call of the tool; None where it is missing.
    found: list[list[Any] | None]

    @property
    def name(self) -> str:
        return f"{self.path} of {self.tool}" if self.tool else self.path or "the answer"

    @property
    def where(self) -> dict[str, str]:
        """The arguments that point a rule at it."""
        return {k: v for k, v in (("field", self.path), ("tool", self.tool)) if v is not None}

    @cached_property
    def missing(self) -> Flags:
        return np.array([values is None for values in self.found])

    @cached_property
    def items(self) -> list[list[Any]]:
        return [list(each(values or [])) for values in self.found]

    @cached_property
    def is_list(self) -> bool:
        return any(isinstance(value, list) for values in self.found for value in values or ())

    @property
    def is_countable(self) -> bool:
        """`items[*].rate` is as long as `items`, which is a field of its own."""
        return self.is_list and "[*]" not in (self.path or "")

    @cached_property
    def is_number(self) -> bool:
        stated = [item for items in self.items for item in items if item is not None]
        return bool(stated) and sum(math.isnan(as_number(x)) for x in stated) <= 0.1 * len(stated)

    @cached_property
    def span(self) -> tuple[Floats, Floats]:
        return self.extremes([as_number(item) for item in items] for items in self.items)

    def extremes(self, numbers: Iterable[list[float]]) -> tuple[Floats, Floats]:
        """Each run's least and greatest. NaN breaks every bound, and no number at all none."""
        rows = [
            (math.nan, math.nan)
            if missing or any(map(math.isnan, own))
            else (min(own, default=math.inf), max(own, default=-math.inf))
            for own, missing in zip(numbers, self.missing, strict=True)
        ]
        low, high = np.array(rows, float).T
        return low, high

    @cached_property
    def categories(self) -> list[Any]:
        """The common values, if short values that recur make up most of the field's."""
        values = [item for items in self.items for item in items]
        counts = Counter(() if self.is_number else filter(is_label, values))
        common = most_common(counts, MOST_CATEGORIES)
        return common if 2 * sum(counts[value] for value in common) > len(values) else []


def is_label(value: Any) -> bool:
    return value is None or isinstance(value, bool) or (type(value) is str and len(value) <= 40)


def most_common(counts: Counter[Any], most: int) -> list[Any]:
    """Ties are settled by name: the order of the runs would give away their labels."""
    ranked = sorted(counts, key=lambda key: (-counts[key], str(key)))
    return [key for key in ranked[:most] if counts[key] >= _FEWEST_RUNS]


class Features:
    """Arrays have one entry for each run: all the chosen ones, and then all the rejected."""

    def __init__(self, pairs: Sequence[LabelledPair]) -> None:
        self.cases = [pair.case for pair in pairs] * 2
        self.runs = [pair.chosen for pair in pairs] + [pair.rejected for pair in pairs]
        self.calls = [run.tool_calls for run in self.runs]
        used = Counter(name for calls in self.calls for name in {call.name for call in calls})
        self.tool_counts = {
            tool: np.array([sum(tool in (None, c.name) for c in calls) for calls in self.calls])
            for tool in ([None, *most_common(used, MOST_TOOLS)] if used else [])
        }
        places = Counter(place for run in self.runs for place in set(_places(run)))
        self.fields = [
            Field(path, tool, [_found(run, path, tool) for run in self.runs])
            for path, tool in most_common(places, MOST_FIELDS)
        ]
        self.left_out = sum(count >= _FEWEST_RUNS for count in places.values()) - len(self.fields)
        buckets = [pair.buckets[side] for side in (0, 1) for pair in pairs]
        # By the field's name, the runs in which it holds a bucket's placeholder.
        self.placeholders = {
            field.name: runs
            for field in self.fields
            if (runs := placeholder_runs(field.found, buckets)) is not None
        }
        self.fields = [field for field in self.fields if field.name not in self.placeholders]
        self.inputs = _input_fields(pairs)

    @cached_property
    def input_numbers(self) -> dict[str, Floats]:
        numbers = {
            name: np.array([*map(as_number, values)]) for name, values in self.inputs.items()
        }
        return {name: x for name, x in numbers.items() if np.isfinite(x).all() and np.ptp(x)}

    @cached_property
    def costs(self) -> dict[str, Floats]:
        """Latency and tokens, where every run states them."""
        stated = {name: [getattr(run, name) for run in self.runs] for name in ("latency", "tokens")}
        return {name: np.array(x, float) for name, x in stated.items() if None not in x}


def _places(run: Run) -> Iterator[tuple[str | None, str | None]]:
    output = structured(plain(run.output))
    if not isinstance(output, dict) and output is not None:
        yield None, None
    yield from ((_spelt(keys), None) for keys, _ in _leaves(output, ()) if keys)
    for call in run.tool_calls:
        yield from ((_spelt(keys), call.name) for keys, _ in _leaves(call.args, ()) if keys)


Keys = tuple[str | None, ...]


def _leaves(value: Any, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    """Every value that is not a mapping. The key None stands for each item of a list."""
    if not isinstance(value, Mapping):
        yield keys, value
    if len(keys) < _DEEPEST and isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, (*keys, str(key)))
    elif len(keys) < _DEEPEST and isinstance(value, list):
        for item in value:
            if isinstance(item, Mapping):
                yield from _leaves(item, (*keys, None))


def _spelt(keys: Keys) -> str:
    """A key such as `price (USD)` would be read as a query, unless JMESPath quotes it."""
    quoted = any(key and _NEEDS_QUOTES.search(key) for key in keys)
    parts = ("[*]" if key is None else f".{dumps(key) if quoted else key}" for key in keys)
    return "".join(parts).removeprefix(".")


def _found(run: Run, path: str | None, tool: str | None) -> list[Any] | None:
    try:
        return [target.value for target in targets(run, path, tool)]
    except Broken:
        return None


def _input_fields(pairs: Sequence[LabelledPair]) -> dict[str, list[Any]]:
    """The fields that every input has, since a rule that reads a missing one is an error."""
    leaves = _leaves(structured(pairs[0].case.input), ("input",))
    names = [".".join(map(str, keys)) for keys, _ in leaves if None not in keys]
    shared = [name for name in sorted(names) if all(name in pair.case for pair in pairs)]
    return {name: [pair.case[name] for pair in pairs] * 2 for name in shared[:MOST_INPUT_FIELDS]}


def cuts(values: Floats, *, upper: bool, most: int = _MOST_CUTS) -> list[float]:
    """Round thresholds, about one for each quantile, that leave some values on either side."""
    finite = values[np.isfinite(values)] * (1 if upper else -1)
    edges = np.unique(finite)
    if len(edges) > most + 1:
        edges = np.unique(np.quantile(finite, np.linspace(0, 1, most + 1), method="nearest"))
    found = [_roundest(low, high) for low, high in pairwise(edges.tolist())]
    return [cut if upper else 0 - cut for cut in found]


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from `low` up to, but not at, `high`."""
    first = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
    for digits in range(max(first, -300), min(first + 12, 300)):
        for step in (10.0**-digits, 10.0**-digits / 2):
            cut = float(round(math.ceil(low / step - 1e-9) * step, digits + 1))
            if low <= cut < high:
                return int(cut) if cut.is_integer() else cut
    return low
