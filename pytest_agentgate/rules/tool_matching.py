"""Compares the tool calls of a run with the calls that were expected."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from itertools import groupby
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import PlainValidator

from pytest_agentgate.common.jsonio import dumps, plain, structured
from pytest_agentgate.common.text import clip
from pytest_agentgate.common.validation import AnyCase, OneOrMany
from pytest_agentgate.model.run import Run, ToolCall
from pytest_agentgate.rules.base import Broken, FromCase, builtin, measure
from pytest_agentgate.rules.outcomes import Missing
from pytest_agentgate.rules.targets import same
from pytest_agentgate.rules.tool_names import is_named
from pytest_agentgate.rules.tools import spelt

_ARGUMENT_KEYS = ("args", "arguments", "kwargs", "parameters", "input", "input_parameters")
EXPECTED_TOOLS: Any = FromCase("expected_tools")


class Expected(NamedTuple):
    name: str
    # None matches any arguments.
    args: dict[str, Any] | None

    def __str__(self) -> str:
        return self.name if self.args is None else f"{self.name}({clip(dumps(self.args), 160)})"


def _expected_calls(value: Any) -> list[Expected]:
    value = structured(plain(value))
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",")]
    return [_expected_call(entry) for entry in (value if isinstance(value, list) else [value])]


def _expected_call(entry: Any) -> Expected:
    if isinstance(entry, str):
        return Expected(entry, None)
    if isinstance(entry, Mapping) and "name" in (entry := entry.get("function", entry)):
        given = [structured(entry[key]) for key in _ARGUMENT_KEYS if key in entry]
        if given and isinstance(given[0], dict):
            return Expected(entry["name"], given[0])
        if len(entry) == 1:
            return Expected(entry["name"], None)
    raise ValueError(f"write each call as a name or as {{name, args}}, not {clip(dumps(entry))}")


Mode = Annotated[
    Literal["exact", "ordered", "any_order", "subset", "superset"],
    AnyCase,
]
Wanted = TypeVar("Wanted")
Found = TypeVar("Found")
Fits = Callable[[Expected, ToolCall], bool]
ExpectedCalls = Annotated[Any, PlainValidator(_expected_calls)]
ArgsMode = Literal["exact", "partial", "ignore"]


def _fitting(args: ArgsMode, ignored: Sequence[str] | None) -> Fits:
    def kept(arguments: dict[str, Any]) -> Any:
        return reduce(_without, ignored or (), plain(arguments))

    def fits(wanted: Expected, call: ToolCall) -> bool:
        return is_named(call.name, wanted.name) and (
            wanted.args is None
            or args == "ignore"
            or same(kept(call.args), kept(wanted.args), partial=args == "partial")
        )

    return fits


def _without(data: Any, path: str) -> Any:
    """A dotted path reaches into objects, and into each item of a list."""
    if isinstance(data, list):
        return [_without(item, path) for item in data]
    if not isinstance(data, dict):
        return data
    head, _, rest = path.partition(".")
    return {k: _without(v, rest) if k == head else v for k, v in data.items() if k != path}


@builtin("tools", "tool_execution", tools=("expected",))
def tools_match(
    run: Run,
    expected: ExpectedCalls = EXPECTED_TOOLS,
    *,
    mode: Mode = "exact",
    args: ArgsMode = "exact",
    ignore_args: OneOrMany[str] | None = None,
) -> None:
    """The calls match a list. Repeats count, and parallel calls have no order.

    exact: these calls, in this order. ordered: in this order, with others between.
    any_order: these calls. subset: none but these. superset: at least these.

    Example: `rules.tools_match(["search", {"name": "book", "args": {"seats": 2}}], mode="ordered")`
    """
    calls, fits = run.tool_calls, _fitting(args, ignore_args)
    pairing = _pair_in_order if mode in ("exact", "ordered") else pair_freely
    partners = pairing(expected, calls, fits)
    matched = set(partners.values())
    missing = [e for index, e in enumerate(expected) if index not in matched and mode != "subset"]
    unpaired = [call for index, call in enumerate(calls) if index not in partners]
    extra = unpaired if mode in ("exact", "any_order", "subset") else []
    if not (missing or extra):
        return
    near = [call for call in unpaired if missing and is_named(call.name, missing[0].name)]
    culprit = next(iter(near or extra), None)
    problems = [f"missing or out of place: {missing[0]}"] if missing else []
    problems += [f"unexpected: {spelt(culprit)}"] if culprit else []
    failure = Broken if extra else Missing
    raise failure(
        f"[{', '.join(wanted.name for wanted in expected)}] ({mode})",
        f"{'; '.join(problems)}; called [{', '.join(call.name for call in calls)}]",
        culprit.step if culprit else run.output_step,
    )


@measure("tools", "tool_execution", tools=("expected",))
def tool_precision(
    run: Run,
    expected: ExpectedCalls = EXPECTED_TOOLS,
    *,
    args: ArgsMode = "exact",
    ignore_args: OneOrMany[str] | None = None,
) -> float:
    """The share of the calls that were expected; 1 if there is no call.

    Example: `rules.tool_precision(["search", "book"], min=0.8)`
    """
    calls = run.tool_calls
    matched = len(pair_freely(expected, calls, _fitting(args, ignore_args)))
    return matched / len(calls) if calls else 1.0


@measure("tools", "tool_execution", tools=("expected",))
def tool_recall(
    run: Run,
    expected: ExpectedCalls = EXPECTED_TOOLS,
    *,
    args: ArgsMode = "exact",
    ignore_args: OneOrMany[str] | None = None,
) -> float:
    """The share of the expected calls that were made; 1 if none is expected.

    Example: `rules.tool_recall(["search", "book"], min=0.8)`
    """
    calls = run.tool_calls
    matched = len(pair_freely(expected, calls, _fitting(args, ignore_args)))
    return matched / len(expected) if expected else 1.0


@measure("tools", "tool_execution", tools=("expected",))
def tool_f1(
    run: Run,
    expected: ExpectedCalls = EXPECTED_TOOLS,
    *,
    args: ArgsMode = "exact",
    ignore_args: OneOrMany[str] | None = None,
) -> float:
    """The harmonic mean of `tool_precision` and `tool_recall`.

    Example: `rules.tool_f1(["search", "book"], min=0.8)`
    """
    calls = run.tool_calls
    matched = len(pair_freely(expected, calls, _fitting(args, ignore_args)))
    return 2 * matched / (len(calls) + len(expected)) if calls or expected else 1.0


def pair_freely(
    expected: Sequence[Wanted],
    calls: Sequence[Found],
    fits: Callable[[Wanted, Found], bool],
    *,
    prefix: bool = False,
) -> dict[int, int]:
    """A largest pairing, as {call: expected}; with `prefix`, it ends at the first miss.

    First come, first served would let a loose expectation take the one call that a strict
    expectation needs, so earlier pairs are moved where that frees a call.
    """
    partners: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        for option in sorted(range(len(calls)), key=partners.__contains__):
            if option not in tried and fits(expected[wanted], calls[option]):
                tried.add(option)
                if option not in partners or place(partners[option], tried):
                    partners[option] = wanted
                    return True
        return False

    for wanted in range(len(expected)):
        if not place(wanted, set()) and prefix:
            break
    return partners


def _pair_in_order(
    expected: Sequence[Expected], calls: Sequence[ToolCall], fits: Fits
) -> dict[int, int]:
    """Each turn takes as many of the next expectations as its parallel calls can meet."""
    partners: dict[int, int] = {}
    start = 0
    for _, group in groupby(calls, lambda call: (call.turn, call.turn is None and call.step)):
        turn, done = list(group), len(partners)
        paired = pair_freely(expected[done:], turn, fits, prefix=True)
        partners |= {start + call: done + wanted for call, wanted in paired.items()}
        start += len(turn)
    return partners
