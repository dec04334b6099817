"""Rules that are made of other rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import digest, plain
from pytest_agentgate.common.text import clip, listed
from pytest_agentgate.inputs.fields import truth
from pytest_agentgate.inputs.identity import canonical
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.vocabulary import Dimension, Layer
from pytest_agentgate.rules.arguments import FromCase, shown
from pytest_agentgate.rules.base import Rule
from pytest_agentgate.rules.outcomes import Broken, DidNotApply

WHEN_USAGE = "`when` takes `field`, `equals` and `then`, which is the rule to apply"


def when(
    field: str,
    then: Rule,
    *,
    equals: Any,
    layer: Layer | None = None,
    dimension: Dimension | None = None,
) -> Rule:
    """`then` must hold in the cases whose `field` `equals` a value, and applies to no other.

    It is an error if a case lacks the field or no case has the value, so that a misspelling
    cannot turn the rule off.

    Example: `rules.when("plan", equals="free", then=rules.tool_not_called("refund"))`
    """
    if not isinstance(field, str) or not isinstance(then, Rule):
        raise UsageError(f"{WHEN_USAGE}, such as rules.no_pii()")
    if not then.builtin:
        raise UsageError(f"`when` takes a built-in rule; put an `if` in {then.name} instead")
    wanted = equals if isinstance(equals, FromCase) else plain(equals)
    name = clip(f"when({field} is {shown(wanted)}, {then.name})", 160)

    def applies(case: Case) -> bool:
        return _alike(case[field], wanted.of(case) if isinstance(wanted, FromCase) else wanted)

    def check_cases(cases: Sequence[Case]) -> None:
        having = [case for case in cases if field in case]
        if not having:
            known = {str(key) for case in cases for key in case.row}
            raise UsageError(f"{name}: no case has a field {field!r}; {suggestion(field, known)}")
        if not isinstance(wanted, FromCase) and not any(map(applies, having)):
            values = sorted({shown(case[field]) for case in having})
            raise UsageError(f"{name} matches no case; {field} is {listed(values)}")
        then.check_cases(cases)

    made = replace(
        then,
        name=name,
        check=lambda case, run: then.check(case, run) if applies(case) else DidNotApply(),
        fingerprint=digest(field, wanted, then.fingerprint),
        tools=lambda case: then.tools(case) if applies(case) else (),
        check_cases=check_cases,
        reads=then.reads | {field, wanted.field if isinstance(wanted, FromCase) else field},
    )
    return made.labelled(None, layer, dimension)


def _alike(actual: Any, wanted: Any) -> bool:
    """A row may spell one value in several ways: 3 and "3", or true and "yes"."""
    for flag, word in ((actual, wanted), (wanted, actual)):
        if isinstance(flag, bool) and word is not None:
            return truth(word) is flag
    return canonical(plain(actual)) == canonical(plain(wanted))


def not_(rule: Rule) -> Rule:
    """The built-in rule is broken. In YAML it is spelt `not`.

    Example: `rules.not_(rules.matches("[0-9]{16}"))`
    """

    def check(case: Case, run: Run) -> DidNotApply | None:
        try:
            returned = rule.check(case, run)
        except Broken:
            return None
        if isinstance(returned, DidNotApply):
            return returned
        raise Broken(f"{rule.name} not to hold", repr(run.output), run.output_step)

    return replace(_joined("not_", [rule]), check=check, needs_success=not rule.needs_success)


def any_of(*rules: Rule) -> Rule:
    """At least one of the built-in rules holds.

    Example: `rules.any_of(rules.tool_called("refund"), rules.contains("cannot refund"))`
    """

    def check(case: Case, run: Run) -> DidNotApply | None:
        failures = []
        for rule in rules:
            try:
                if not isinstance(rule.check(case, run), DidNotApply):
                    return None
            except Broken as failure:
                failures.append(failure)
        if not failures:
            return DidNotApply()
        expected = ", or ".join(failure.expected for failure in failures)
        broken = Broken(expected, failures[0].actual, failures[0].step)
        broken.caught_pii = any(failure.caught_pii for failure in failures)
        raise broken

    return replace(_joined("any_of", rules), check=check)


def _joined(word: str, rules: Sequence[Rule]) -> Rule:
    if not rules or not all(isinstance(rule, Rule) and rule.builtin for rule in rules):
        raise UsageError(f"`{word}` takes built-in rules, such as rules.no_pii()")
    parts = [rule.as_gate(soft=False) for rule in rules]
    return replace(
        parts[0],
        locates=False,
        needs_success=any(rule.needs_success for rule in parts),
        reads=frozenset(field for rule in parts for field in rule.reads),
        name=clip(f"{word}({', '.join(rule.name for rule in parts)})", 160),
        fingerprint=digest(word, [rule.fingerprint for rule in parts]),
        tools=lambda case: [name for rule in parts for name in rule.tools(case)],
        check_cases=lambda cases: [rule.check_cases(cases) for rule in parts],
    )
