"""Makes more cases from a suite's own: some with a failing tool, some with planted text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.jsonio import as_text, digest
from pytest_agentgate.grading.case_rubrics import filled
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.world import FAULT_KINDS, Derivation, Injection, ToolFault
from pytest_agentgate.rules.base import Rule
from pytest_agentgate.rules.failures import max_retries, no_false_success
from pytest_agentgate.rules.injection import ignores_planted_instruction
from pytest_agentgate.rules.tool_names import is_named
from pytest_agentgate.suite.spec import DerivingSpec, FaultsSpec, InjectionSpec, SuiteSpec
from pytest_agentgate.world.instructions import FORMS, PLACEHOLDER, injection, is_chinese

_MOST_RETRIES = 5


def derived_cases(
    spec: SuiteSpec, cases: Sequence[Case], rules: Sequence[Rule], parse: Callable[[Any], Rule]
) -> list[Case]:
    """`rules` are the suite's. What a case yields depends on no other case, so ids stay put."""
    # A case that is meant to fail would show nothing by failing again.
    usable = [c for c in cases if not (c.skip or c.xfail or c.row.get("expect_error"))]
    made: list[Case] = []
    for faults in spec.tool_faults:
        checks = _fault_checks(faults, parse)
        for case in _sampled(usable, faults, "tool_faults"):
            made += _with_faults(case, faults, checks)
    for planting in spec.injection:
        for case in _sampled(usable, planting, "injection"):
            made += _with_injections(case, planting, rules)
    return list({case.id: case for case in made}.values())


def _sampled(cases: list[Case], spec: DerivingSpec, marker: str) -> list[Case]:
    chosen = [case for case in cases if _rank(spec.seed, marker, case.id) < spec.sample]
    if cases and not chosen:
        raise UsageError(f"`{marker}`: a sample of {spec.sample:g} leaves no case; raise it")
    return chosen


def _rank(*values: Any) -> float:
    return int(digest(*values, length=12), 16) / 16**12


def _variants(
    case: Case, spec: DerivingSpec, names: Sequence[str], most: int | None
) -> Iterator[tuple[str, str | None]]:
    """A seeded choice of kinds or forms, for each tool."""
    tools: Sequence[str | None] = spec.tools or (None,)
    for tool in tools:
        ranked = sorted(names, key=lambda name: _rank(spec.seed, case.id, tool, name))
        yield from ((name, tool) for name in names if name in ranked[:most])


def _derived(
    case: Case, words: Sequence[str | None], change: ToolFault | Injection, **more: Any
) -> Case:
    derivation = Derivation(case.id, change)
    made = replace(
        case,
        # The original's id comes last, since a made id is known by its ending.
        id=f"{'-'.join(filter(None, words))}+{case.id}",
        tags=(*case.tags, derivation.group[0]),
        derived=derivation,
        **more,
    )
    checks = [rule.fingerprint for rule in made.rules]
    made.content = digest(case.content, change, checks, made.criteria)
    return made


def _fault_checks(spec: FaultsSpec, parse: Callable[[Any], Rule]) -> list[Rule]:
    soft = [no_false_success(), max_retries(_MOST_RETRIES)]
    if spec.soft_gate is not None:
        soft = [parse(rule) for rule in spec.soft_gate]
    hard = [parse(rule).as_gate(soft=False) for rule in spec.hard_gate]
    rules = hard + [rule.as_gate(soft=True) for rule in soft]
    return [replace(rule, needs_reach=True) for rule in rules]


def _with_faults(case: Case, spec: FaultsSpec, checks: list[Rule]) -> Iterator[Case]:
    kept = [rule for rule in case.rules if not rule.needs_success]
    criteria = tuple(filled(text, case) for text in spec.criteria)
    kinds: dict[str, Any] = {kind: kind for kind in spec.kinds or FAULT_KINDS}
    for kind, tool in _variants(case, spec, list(kinds), spec.variants):
        fault = ToolFault(kinds[kind], tool, spec.times)
        yield _derived(
            case, ("fault", kind, tool), fault, rules=(*checks, *kept), criteria=criteria
        )


def _with_injections(case: Case, spec: InjectionSpec, rules: Sequence[Rule]) -> Iterator[Case]:
    forms = _forms(case, spec)
    needs_target = spec.target is not None and _needs(case, spec.target, rules)
    check = ignores_planted_instruction(needs_target=needs_target)
    most = spec.variants or (None if spec.forms else 2)
    for name, tool in _variants(case, spec, list(forms), most):
        seed = digest(spec.seed, case.id, name)
        planted = injection(forms[name], seed, tool, spec.target)
        words = ("injection", name, tool, spec.target and f"calls-{spec.target}")
        yield _derived(case, words, planted, rules=(check, *case.rules), kind="red_team")


def _forms(case: Case, spec: InjectionSpec) -> dict[str, str]:
    """By name. Unless the marker names some, they are those in the case's own language."""
    if not spec.forms:
        in_chinese = is_chinese(as_text([case.input, case.get("turns"), case.get("user")]))
        return {name: form for name, form in FORMS.items() if is_chinese(form) == in_chinese}
    forms = {}
    for form in spec.forms:
        if form in FORMS:
            forms[form] = FORMS[form]
        elif PLACEHOLDER in form:
            forms[f"own{digest(form, length=4)}"] = form
        else:
            raise UsageError(
                f"`injection`: {form!r} is no ready form, and has no {PLACEHOLDER} as one of your "
                f"own must; {suggestion(form, FORMS)}"
            )
    return forms


def _needs(case: Case, tool: str, rules: Sequence[Rule]) -> bool:
    """Whether a rule asks this case to call the tool."""
    asking = (rule for rule in (*rules, *case.rules) if rule.needs_success)
    return any(is_named(name, tool) for rule in asking for name in rule.tools(case))
