"""The candidates that code can score, made from the features alone.

Labels play no part in making them, so a shuffle of the labels is a fair test of all of them.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.text import counted
from pytest_agentgate.extras.mining.candidates import Candidate, Checked, Flags, without_thresholds
from pytest_agentgate.extras.mining.chinese import in_chinese, is_chinese
from pytest_agentgate.extras.mining.features import (
    MOST_CATEGORIES,
    Features,
    cuts,
    is_label,
    most_common,
)
from pytest_agentgate.extras.mining.field_rules import FieldRules, bounds
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run, ToolCall
from pytest_agentgate.rules.base import Broken, Rule
from pytest_agentgate.rules.parsing import parse_rule
from pytest_agentgate.rules.sequence import precedes
from pytest_agentgate.rules.targets import same

_ORDER_HANDICAP = 1.5
_MOST_CONDITIONS = 16
_MOST_CONDITIONAL = 4000
_GENERAL = {
    "no_tool_errors": "no tool call fails",
    "no_repeated_calls": "no tool is called twice with the same arguments",
    "no_pii": "the agent states no personal data",
}


def coded_candidates(features: Features) -> list[Checked]:
    found = [*_tool_counts(features), *_tool_order(features), *_costs(features)]
    found += [checked for field in features.fields for checked in FieldRules(field, features)]
    for name, text in _GENERAL.items():
        found.append(applied(Candidate(text, "statistics", name), features))
    for name, values in features.inputs.items():
        if all(value and type(value) is str and is_label(value) for value in values):
            rule = {"contains": {"text": {"from_case": name}}}
            candidate = Candidate(f"the answer mentions {name}", "statistics", rule, handicap=1)
            found.append(applied(candidate, features))
    found = [checked for checked in found if _tells_apart(checked.broken)]
    found += list(_conditional(found, features))
    if is_chinese(features):
        for candidate, _ in found:
            candidate.text = in_chinese(candidate.rule)
    return found


def applied(candidate: Candidate, features: Features) -> Checked:
    """Run the rule itself. What it raises, other than a failure, is the caller's to handle."""
    rule = parse_rule(candidate.rule, Path(), {})
    runs = zip(features.cases, features.runs, strict=True)
    return Checked(candidate, np.array([breaks(rule, case, run) for case, run in runs]))


def breaks(builtin: Rule, case: Case, run: Run) -> bool:
    try:
        builtin(case, run)
    except Broken:
        return True
    return False


def _tells_apart(broken: Flags) -> bool:
    chosen, rejected = broken.reshape(2, -1)
    return bool((chosen != rejected).any())


def _made(text: str, rule: Any, subject: str, broken: Any, handicap: float = 0) -> Checked:
    return Checked(Candidate(text, "statistics", rule, None, subject, handicap), np.array(broken))


def _tool_counts(features: Features) -> Iterator[Checked]:
    for tool, counts in features.tool_counts.items():
        subject = f"calls of {tool or 'any tool'}"
        if tool:
            yield _made(f"{tool} is called", {"tool_called": tool}, subject, counts == 0, -1)
            yield _made(f"{tool} is not called", {"tool_not_called": tool}, subject, counts > 0, -1)
        for key, words, cut, broken in bounds((counts.astype(float),) * 2):
            text = f"{words} " + counted(int(cut), (tool or "tool") + " call")
            rule = {f"{key}_tool_calls": {"limit": cut, "tool": tool} if tool else cut}
            yield _made(text, rule, subject, broken)


def _tool_order(features: Features) -> Iterator[Checked]:
    firsts: list[dict[str, ToolCall]] = [
        {call.name: call for call in reversed(calls)} for calls in features.calls
    ]
    for first, then in permutations(filter(None, features.tool_counts), 2):
        broken = [
            then in own and not (first in own and precedes(own[first], own[then])) for own in firsts
        ]
        text, rule = f"{first} is called before any {then}", {"first": first, "then": then}
        yield _made(text, {"tool_before": rule}, text, broken, _ORDER_HANDICAP)


def _costs(features: Features) -> Iterator[Checked]:
    for name, values in features.costs.items():
        for cut in cuts(values, upper=True):
            yield _made(f"{name} is at most {cut}", {f"max_{name}": cut}, name, values > cut)


def _conditional(found: Sequence[Checked], features: Features) -> Iterator[Checked]:
    """The plainer candidates again, each for one value of an input field."""
    conditions = [
        (name, value, np.array([same(own, value) for own in values]))
        for name, values in features.inputs.items()
        for value in most_common(Counter(filter(_is_setting, values)), MOST_CATEGORIES)
    ]
    conditions = [each for each in conditions if 0.15 <= each[2].mean() <= 0.85]
    conditions = sorted(conditions, key=lambda each: abs(each[2].mean() - 0.5))[:_MOST_CONDITIONS]
    if not conditions:
        return
    handicap = 1 + 2 * math.log(len(conditions))
    plain = [checked for checked in found if checked.candidate.handicap <= 0]
    stride = max(1, math.ceil(len(plain) * len(conditions) / _MOST_CONDITIONAL))
    # Where there are too many, thresholds are thinned out; rules that have none all stay.
    plain = [c for at, c in enumerate(plain) if at % stride == 0 or not _has_threshold(c.candidate)]
    for name, value, applies in conditions:
        for inner, broken in plain:
            if _tells_apart(broken & applies):
                text = f"where {name} is {dumps(value)}, {inner.text}"
                rule = {"when": {"field": name, "equals": value, "then": inner.rule}}
                outer = replace(inner, text=text, rule=rule, handicap=handicap + inner.handicap)
                yield Checked(outer, broken & applies)


def _is_setting(value: Any) -> bool:
    """Whole numbers too: 0 days of history is a cold start."""
    return is_label(value) or type(value) is int


def _has_threshold(candidate: Candidate) -> bool:
    return bool(without_thresholds(candidate.rule) != candidate.rule)
