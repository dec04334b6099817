"""A rule that binds in some cases only."""

from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest, dumps, plain
from pytest_agentgate.common.text import clip
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Rule
from pytest_agentgate.rules.targets import same


def when(field: str | None = None, then: Any = None, **test: Any) -> Rule:
    """`then` must hold in the cases whose `field` `equals` a value; other cases pass.

    A case that lacks the field is an error, so that a misspelt name cannot turn the rule off.
    """
    # The parser lists the built-in rules, this one among them.
    from pytest_agentgate.rules.parsing import parse_rule

    labels = test.pop("layer", None), test.pop("dimension", None)
    if not isinstance(field, str) or then is None or list(test) != ["equals"]:
        raise UsageError("`when` takes `field`, `equals` and `then`, which is the rule to apply")
    inner, wanted = parse_rule(then, Path(), {}), plain(test["equals"])
    if not inner.builtin:
        raise UsageError(f"`when` takes a built-in rule; put an `if` in {inner.name} instead")

    def check(case: Case, run: Run) -> None:
        if same(plain(case[field]), wanted):
            inner(case, run)

    name = clip(f"when({field} is {dumps(wanted)}, {inner.name})", 160)
    fingerprint = digest(field, wanted, inner.fingerprint)
    made = Rule(name, check, inner.layer, inner.dimension, fingerprint, builtin=True)
    return made.labelled(None, *labels)
