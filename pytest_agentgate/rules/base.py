"""The rule type, and the two ways to make one."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypedDict, get_args, overload

from pydantic import ValidationError

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import digest, dumps, structured
from pytest_agentgate.common.storage import adapter
from pytest_agentgate.common.text import clip
from pytest_agentgate.common.validation import explain
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.vocabulary import DEFAULT_DIMENSION, LAYERS, Dimension, Layer

Check = Callable[[Case, Run], Any]


class Labels(TypedDict, total=False):
    """The options that every built-in rule takes."""

    layer: Layer | None
    dimension: Dimension | None


class Broken(AssertionError):
    """How a built-in rule fails: what it expected, what it found, and where."""

    def __init__(self, expected: str, actual: str, step: int | None = None) -> None:
        self.expected, self.actual, self.step = expected, clip(actual, 400), step
        super().__init__(f"expected {expected}; got {self.actual}")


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

    def __call__(self, case: Case, run: Run) -> Any:
        return self.check(case, run)

    def __repr__(self) -> str:
        return f"<rule {self.name}>"

    def labelled(
        self, name: str | None, layer: Layer | None, dimension: Dimension | None
    ) -> "Rule":
        for word, known in ((layer, LAYERS), (dimension, get_args(Dimension))):
            if word is not None and word not in known:
                raise UsageError(f"rule {self.name}: unknown {word!r}; {suggestion(word, known)}")
        return replace(
            self,
            name=name or self.name,
            layer=layer or self.layer,
            dimension=dimension or (DEFAULT_DIMENSION[layer] if layer else self.dimension),
        )


@overload
def rule(check: Check, /) -> Rule: ...
@overload
def rule(
    *, layer: Layer | None = None, dimension: Dimension | None = None, name: str | None = None
) -> Callable[[Check], Rule]: ...
def rule(
    check: Check | None = None,
    /,
    *,
    layer: Layer | None = None,
    dimension: Dimension | None = None,
    name: str | None = None,
) -> Rule | Callable[[Check], Rule]:
    """Make a rule of `fn(case, run)`, which fails by a failed `assert` or by returning False.

    Example::

        @rule(layer="business")
        def within_budget(case, run):
            assert run.output["spend"] <= case["budget"]
    """

    def make(check: Check) -> Rule:
        if isinstance(check, Rule):
            return check.labelled(name, layer, dimension)
        if not __debug__:
            raise UsageError("Python's -O switch removes the asserts in rules; run without it")
        own_name = getattr(check, "__name__", type(check).__name__)
        try:
            inspect.signature(check).bind("case", "run")
        except TypeError:
            raise UsageError(f"@rule {own_name} must be a function of (case, run)") from None
        made = Rule(own_name, check, "reasoning", "decision", code_fingerprint(check))
        return made.labelled(name, layer, dimension)

    return make if check is None else make(check)


def code_fingerprint(function: Callable[..., Any]) -> str:
    with contextlib.suppress(OSError, TypeError):
        return digest(inspect.getsource(function).split())
    return digest(getattr(function, "__qualname__", type(function).__qualname__))


@dataclass(frozen=True, slots=True)
class FromCase:
    field: str

    def of(self, case: Case) -> Any:
        return case.expected if self.field == "expected" else case[self.field]


def from_case(field: str) -> FromCase:
    """Stands for a rule's argument that each case supplies, such as its own budget.

    Example: `rules.in_range("spend", max=rules.from_case("budget"))`
    """
    return FromCase(field)


def builtin(
    layer: Layer, dimension: Dimension, *, any_of: tuple[str, ...] = ()
) -> Callable[[Callable[..., None]], Callable[..., Rule]]:
    """Turn `fn(run, **arguments)` into a function of the arguments that returns a rule.

    Arguments are validated against their annotations: at once, or for each case where they
    come from the case. The result also takes `layer=` and `dimension=`. Without one of the
    arguments `any_of`, the rule would check nothing.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., Rule]:
        whole = inspect.signature(function)
        signature = whole.replace(parameters=list(whole.parameters.values())[1:])

        @functools.wraps(function)
        def make(*args: Any, **kwargs: Any) -> Rule:
            labels = kwargs.pop("layer", None), kwargs.pop("dimension", None)
            written = [*map(shown, args), *(f"{k}={shown(v)}" for k, v in kwargs.items())]
            name = f"{function.__name__}({', '.join(written)})"
            check = _bind(function, signature, clip(name, 100), args, kwargs)
            given = signature.bind(*args, **kwargs).arguments if any_of else {}
            if any_of and all(given.get(key) is None for key in any_of):
                raise UsageError(f"{name} checks nothing; give {' or '.join(any_of)}")
            made = Rule(clip(name, 100), check, layer, dimension, digest(name), builtin=True)
            return made.labelled(None, *labels)

        make.__signature__ = signature  # type: ignore[attr-defined]
        return make

    return decorate


def _bind(
    function: Callable[..., None],
    signature: inspect.Signature,
    name: str,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Check:
    parameters = signature.parameters
    for key in kwargs:
        if key not in parameters:
            raise UsageError(f"{name}: unknown argument {key!r}; {suggestion(key, parameters)}")
    # Where the first argument is the only positional one, `f("a", "b")` means `f(["a", "b"])`.
    if len(args) > 1 and sum(p.kind != p.KEYWORD_ONLY for p in parameters.values()) == 1:
        args = (list(args),)
    try:
        given = signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise UsageError(f"{name}: {error}") from None
    defaults = {k: p.default for k, p in parameters.items() if isinstance(p.default, FromCase)}

    def validated(key: str, value: Any, origin: str = "") -> Any:
        try:
            return adapter(parameters[key].annotation).validate_python(value)
        except ValidationError as error:
            raise UsageError(f"{name}: {key}{origin}: {explain(error)}") from None

    def supplied(key: str, source: FromCase, case: Case) -> Any:
        value = source.of(case)
        origin = f" (the case's {source.field!r})"
        if value is None or value == "":
            raise UsageError(f"{name}: {key}{origin} is empty; fill it in")
        with contextlib.suppress(UsageError):
            return validated(key, value)
        return validated(key, structured(value), origin)

    given = defaults | given
    per_case = {key: value for key, value in given.items() if isinstance(value, FromCase)}
    fixed = {key: validated(key, value) for key, value in given.items() if key not in per_case}

    def check(case: Case, run: Run) -> None:
        function(run, **fixed, **{k: supplied(k, source, case) for k, source in per_case.items()})

    return check


def shown(value: Any) -> str:
    return f"case[{value.field!r}]" if isinstance(value, FromCase) else dumps(value)
