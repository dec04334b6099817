"""The rule type, and the ways to make one."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypedDict, get_args, overload

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.text import clip
from pytest_agentgate.common.validation import Share
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.vocabulary import DEFAULT_DIMENSION, LAYERS, Dimension, Layer
from pytest_agentgate.rules.arguments import Arguments, FromCase, from_case, shown
from pytest_agentgate.rules.outcomes import Bounds, Broken, DidNotApply, NothingToCheck, held_to
from pytest_agentgate.rules.tool_names import calls_of
from pytest_agentgate.rules.turns import CheckedTurn

__all__ = [
    "Broken",
    "FromCase",
    "Labels",
    "Rule",
    "builtin",
    "code_fingerprint",
    "from_case",
    "measure",
    "rule",
]

Check = Callable[[Case, Run], Any]


class Labels(TypedDict, total=False):
    """The options that every built-in rule takes."""

    layer: Layer | None
    dimension: Dimension | None
    # Leave out the calls that the model asked for and whose result was never seen.
    executed: bool
    # The tools' names are right as written, however close they are to those of other tools.
    exact_names: bool


def _nothing(_: object) -> tuple[()]:
    return ()


# It has no `__name__`, so a marker never takes it for the function being decorated.
@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Rule:
    """A check on one run, as `@rule` and the functions in `rules` make it.

    Example: `SAFETY: list[Rule] = [rules.no_pii(), rules.no_tool_errors()]`
    """

    name: str
    check: Check
    layer: Layer
    dimension: Dimension
    # Changes when the rule's code or arguments do.
    fingerprint: str
    # Built-in rules neither wait nor block, so they need no thread and no deadline.
    builtin: bool = False
    soft: bool = False
    # Whether a failure shows that `layer` is at fault, and not just where such rules belong.
    locates: bool = False
    # What the number that a user's rule returns is held to.
    bounds: Bounds = (None, None)
    # A built-in measure with no bound can score a criterion, but can't pass or fail a run.
    lacks_bound: bool = False
    # Whether it asks for the job to be done, which no agent can promise while a tool is down.
    needs_success: bool = False
    # Whether it is about a fault or a planted instruction, and says nothing if that never came.
    needs_reach: bool = False
    # The fields of a case that a built-in rule reads.
    reads: frozenset[str] = frozenset()
    # The tools that it names for a case.
    tools: Callable[[Case], Iterable[str]] = _nothing
    # Raises `UsageError` if the rule could apply to none of a suite's cases.
    check_cases: Callable[[Sequence[Case]], object] = _nothing
    # Set where it looks at one turn of a conversation.
    turn: CheckedTurn | None = None

    def __call__(self, case: Case, run: Run) -> Any:
        """Lets a user's rule call a built-in one, which returns True or raises."""
        returned = self.check(case, run)
        if not self.builtin or isinstance(returned, float):
            return returned
        if isinstance(returned, DidNotApply):
            return True
        # The calling rule counts as applied once an assert has run.
        assert returned is None
        return True

    def __repr__(self) -> str:
        return f"<rule {self.name}>"

    def labelled(
        self, name: str | None, layer: Layer | None, dimension: Dimension | None
    ) -> "Rule":
        if not (name or layer or dimension):
            return self
        for word, known in ((layer, LAYERS), (dimension, get_args(Dimension))):
            if word is not None and word not in known:
                raise UsageError(f"rule {self.name}: unknown {word!r}; {suggestion(word, known)}")
        return replace(
            self,
            name=name or self.name,
            layer=layer or self.layer,
            locates=self.locates or layer is not None,
            dimension=dimension or (DEFAULT_DIMENSION[layer] if layer else self.dimension),
        )

    def as_gate(self, *, soft: bool) -> "Rule":
        """The rule as one of `hard_gate` or of `soft_gate`."""
        if self.lacks_bound:
            raise UsageError(
                f"{self.name} measures; give it `min` or `max`, or make it a criterion's `rule`"
            )
        if not soft:
            return self
        return replace(self, soft=True, fingerprint=digest(self.fingerprint, "soft"))


@overload
def rule(check: Check, /) -> Rule: ...
@overload
def rule(
    *,
    layer: Layer | None = None,
    dimension: Dimension | None = None,
    name: str | None = None,
    min: float | None = None,
    max: float | None = None,
) -> Callable[[Check], Rule]: ...
def rule(
    check: Check | None = None,
    /,
    *,
    layer: Layer | None = None,
    dimension: Dimension | None = None,
    name: str | None = None,
    min: float | None = None,
    max: float | None = None,
) -> Rule | Callable[[Check], Rule]:
    """Make a rule of `fn(case, run)`, which fails by a failed `assert` or by returning False.

    It may return a number from 0 to 1 instead, which scores a criterion or is held to `min`
    and `max`.

    Example::

        @rule(layer="business")
        def within_budget(case, run):
            assert run.output["spend"] <= case["budget"]
    """

    def make(check: Check) -> Rule:
        made = check if isinstance(check, Rule) else _own_rule(check)
        if min is not None or max is not None:
            if made.builtin:
                raise UsageError(f"give `min` and `max` to {made.name} itself")
            if not 0 <= (min or 0) <= (1 if max is None else max) <= 1:
                raise UsageError(f"@rule {made.name}: `min` and `max` go from 0 to 1, in order")
            made = replace(made, bounds=(min, max), fingerprint=digest(made.fingerprint, min, max))
        return made.labelled(name, layer, dimension)

    return make if check is None else make(check)


def _own_rule(check: Check) -> Rule:
    if not __debug__:
        raise UsageError("Python's -O switch removes the asserts in rules; run without it")
    name = getattr(check, "__name__", type(check).__name__)
    try:
        inspect.signature(check).bind("case", "run")
    except TypeError:
        raise UsageError(f"@rule {name} must be a function of (case, run)") from None
    return Rule(name, check, "reasoning", "decision", code_fingerprint(check))


def code_fingerprint(function: Callable[..., Any]) -> str:
    with contextlib.suppress(OSError, TypeError):
        return digest(inspect.getsource(function).split())
    return digest(getattr(function, "__qualname__", type(function).__qualname__))


def builtin(
    layer: Layer,
    dimension: Dimension,
    *,
    any_of: tuple[str, ...] = (),
    tools: tuple[str, ...] | None = None,
    locates: bool = False,
    forbids: bool = False,
) -> Callable[[Callable[..., float | None]], Callable[..., Rule]]:
    """Turn `fn(run, **arguments)` into a function of the arguments that returns a rule.

    The result also takes the options in `Labels`. Without one of the arguments `any_of`, the
    rule would check nothing. `tools` lists the arguments that name tools. By default that is
    `tool`, whose calls the rule looks into, so that it does not apply where there is none.
    A rule `forbids` if an agent that does nothing keeps it.
    """

    def decorate(function: Callable[..., float | None]) -> Callable[..., Rule]:
        whole = inspect.signature(function)
        signature = whole.replace(parameters=list(whole.parameters.values())[1:])

        @functools.wraps(function)
        def make(*args: Any, **kwargs: Any) -> Rule:
            labels = kwargs.pop("layer", None), kwargs.pop("dimension", None)
            exact_names = kwargs.pop("exact_names", False)
            written = [*map(shown, args), *(f"{k}={shown(v)}" for k, v in kwargs.items())]
            whole_name = f"{function.__name__}({', '.join(written)})"
            name = clip(whole_name, 100)
            executed = kwargs.pop("executed", False)
            if not isinstance(executed, bool) or not isinstance(exact_names, bool):
                raise UsageError(f"{name}: `executed` and `exact_names` are true or false")
            arguments = Arguments(name, signature, args, kwargs)
            if any_of and all(arguments.given.get(key) is None for key in any_of):
                raise UsageError(f"{whole_name} checks nothing; give {' or '.join(any_of)}")
            _tools_in(name, arguments.fixed, tools)

            def check(case: Case, run: Run) -> float | DidNotApply | None:
                try:
                    given = arguments.of(case)
                    run = _executed_only(run) if executed else run
                    if tools is None and given.get("tool") and not calls_of(run, given["tool"]):
                        raise NothingToCheck
                    return function(run, **given)
                except NothingToCheck:
                    return DidNotApply()

            def named_tools(case: Case) -> list[str]:
                with contextlib.suppress(NothingToCheck):
                    return _tools_in(name, arguments.of(case), tools)
                return []

            names_tools = not arguments.given.keys().isdisjoint(tools or ("tool",))
            looks_into_calls = tools is None and arguments.given.get("tool") is not None
            made = Rule(
                name,
                check,
                layer,
                dimension,
                digest(whole_name),
                builtin=True,
                locates=locates,
                needs_success=not (forbids or looks_into_calls),
                lacks_bound=getattr(function, "measures", False)
                and all(arguments.given.get(key) is None for key in ("min", "max")),
                tools=named_tools if names_tools and not exact_names else _nothing,
                reads=arguments.fields,
                check_cases=arguments.check_cases,
            )
            return made.labelled(None, *labels)

        make.__signature__ = signature  # type: ignore[attr-defined]
        return make

    return decorate


def measure(
    layer: Layer,
    dimension: Dimension,
    *,
    tools: tuple[str, ...] | None = None,
    locates: bool = False,
) -> Callable[[Callable[..., float]], Callable[..., Rule]]:
    """As `builtin`, for a function that returns a number from 0 to 1. It adds `min` and `max`."""

    def decorate(function: Callable[..., float]) -> Callable[..., Rule]:
        @functools.wraps(function)
        def bounded(
            run: Run, *, min: float | None = None, max: float | None = None, **given: Any
        ) -> float:
            return held_to(float(function(run, **given)), (min, max))

        own = inspect.signature(function)
        bounds = [
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Share | None
            )
            for name in ("min", "max")
        ]
        signature = own.replace(parameters=[*own.parameters.values(), *bounds])
        vars(bounded).update(__signature__=signature, measures=True)
        return builtin(layer, dimension, tools=tools, locates=locates)(bounded)

    return decorate


def _tools_in(rule: str, given: dict[str, Any], keys: tuple[str, ...] | None) -> list[str]:
    names: list[Any] = []
    for key in keys or ("tool",):
        value = given.get(key) or []
        # An expected call has its tool's name in `name`.
        names += [getattr(x, "name", x) for x in (value if isinstance(value, list) else [value])]
    for name in names:
        if "," in name or "，" in name:
            raise UsageError(f"{rule}: {name!r} is no tool's name; write several as a list")
    return names


def _executed_only(run: Run) -> Run:
    """A copy that keeps the steps' numbers."""
    if all(call.executed for call in run.tool_calls):
        return run
    kept = copy.copy(run)
    kept.steps = [step for step in run.steps if not step.call or step.call.executed]
    return kept
