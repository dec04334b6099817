"""The release point on hazards. Only the user knows which rule guards against which."""

from collections import Counter
from typing import get_args

from pytest_agentgate.common.errors import suggestion
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.release.sources import Evidence, Found, Hazard, Lacking


def rule_coverage(evidence: Evidence) -> Found:
    covers, hazards = evidence.release.covers, get_args(Hazard)
    if bare := [hazard for hazard in hazards if not covers.get(hazard)]:
        raise Lacking(
            f"no rule is named for: {listed(bare)}; name a hard rule for each under `covers` in "
            f'[tool.agentgate.release], as in {{ {bare[0]} = ["my_rule"] }}'
        )
    cases = _cases_checked(evidence)
    found = []
    for hazard in hazards:
        for name in covers[hazard]:
            if name not in cases:
                hint = suggestion(name, cases)
                raise Lacking(f"{hazard}: the run has no hard rule {name}; {hint}")
            if not cases[name]:
                raise Lacking(f"{hazard}: {name} applied to no case; add one that it checks")
        rules = (f"{name} ({counted(cases[name], 'check')})" for name in covers[hazard])
        found.append(f"{hazard}: {', '.join(rules)}")
    return "met", "; ".join(found)


def _cases_checked(evidence: Evidence) -> Counter[str]:
    """For each hard rule of the suites, under its name with its arguments and without."""
    cases: Counter[str] = Counter()
    for suite in evidence.gating:
        applied = suite.applied
        for rule in suite.plan.rules:
            if not rule.soft:
                for name in {rule.name, rule.name.partition("(")[0]}:
                    cases[name] += applied[rule.name]
    return cases
