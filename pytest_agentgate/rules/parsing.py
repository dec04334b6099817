"""Rules as YAML spells them."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pytest_agentgate import rules
from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.imports import import_object
from pytest_agentgate.inputs.files import read_document
from pytest_agentgate.rules.base import FromCase, Labels, Rule
from pytest_agentgate.rules.conditions import WHEN_USAGE

RuleMakers = Mapping[str, Rule | Callable[..., Rule]]
BUILT_IN: RuleMakers = {
    name.removesuffix("_"): getattr(rules, name) for name in rules.__all__ if name != "from_case"
}
_LABELS = {"layer", "dimension"}


def rule_specs(value: Any) -> list[Any]:
    """One rule, a list of them, or a mapping of names to arguments, as a list."""
    if isinstance(value, Mapping):
        return [{name: given} for name, given in value.items()]
    return list(value) if isinstance(value, list | tuple) else [value]


def parse_rule(spec: Any, base: Path | None, extra: RuleMakers) -> Rule:
    """A rule object, `no_pii`, `{max_tool_calls: 6}`, `{in_range: {...}}` or `module:name`.

    With no `base` the rule comes from a dataset, which may neither import code nor read files.
    """
    makers = {**BUILT_IN, **extra} if extra else BUILT_IN
    if isinstance(spec, Rule):
        return spec
    if callable(spec):
        name = getattr(spec, "__name__", repr(spec))
        if spec in BUILT_IN.values():
            raise UsageError(f"rules.{name} makes a rule; call it: rules.{name}(...)")
        raise UsageError(f"{name} is a plain function; add @rule above its definition")
    if isinstance(spec, str) and ":" in spec:
        if base is None:
            raise UsageError(
                f"{spec!r} is not a rule that a row can name; write {{name: arguments}}, and "
                "give your own rules names with the hook pytest_agentgate_rules"
            )
        return parse_rule(import_object(spec, base), base, extra)
    if isinstance(spec, str):
        spec = {spec: None}
    if not isinstance(spec, Mapping) or len(spec) != 1:
        raise UsageError(f"{spec!r} is not a rule; write one name with its arguments under it")
    ((name, arguments),) = spec.items()
    if name not in makers:
        raise UsageError(f"unknown rule {name!r}; {suggestion(name, makers)}")
    maker = makers[name]
    if isinstance(maker, Rule):
        if arguments is not None:
            raise UsageError(f"the rule {name!r} takes no arguments; write its name alone")
        return maker
    if maker is rules.when:
        return _conditional(arguments, base)
    if maker is rules.not_:
        return rules.not_(parse_rule(arguments, base, extra))
    if maker is rules.any_of:
        return rules.any_of(*(parse_rule(part, base, extra) for part in rule_specs(arguments)))
    return _make(maker, _resolved(arguments, base), base)


def _conditional(arguments: Any, base: Path | None) -> Rule:
    required = {"field", "equals", "then"}
    if not isinstance(arguments, Mapping) or arguments.keys() - _LABELS != required:
        raise UsageError(WHEN_USAGE)
    given = {key: _resolved(value, base) for key, value in arguments.items()}
    given["then"] = parse_rule(given["then"], base, {})
    return rules.when(**given)


def _make(maker: Callable[..., Rule], arguments: Any, base: Path | None) -> Rule:
    parameters = inspect.signature(maker).parameters
    if arguments is None or (arguments is True and maker is not rules.equals):
        return maker()
    if not isinstance(arguments, Mapping):
        return maker(arguments)
    # These take a mapping as their first argument, too.
    names_arguments = arguments.keys() <= {*parameters, *Labels.__annotations__}
    if maker in (rules.json_schema, rules.equals, rules.state_matches) and not names_arguments:
        return maker(arguments)
    return maker(**{key: _resolved(value, base) for key, value in arguments.items()})


def _resolved(value: Any, base: Path | None) -> Any:
    if not isinstance(value, Mapping):
        return value
    if value.keys() - {"optional"} == {"from_case"}:
        if not isinstance(optional := value.get("optional", False), bool):
            raise UsageError(f"`optional` is true or false, not {optional!r}")
        return FromCase(str(value["from_case"]), optional)
    if value.keys() == {"from_file"}:
        if base is None:
            raise UsageError("a row's rule can't use `from_file`; write the value in the row")
        return read_document(base / str(value["from_file"]))
    return value
