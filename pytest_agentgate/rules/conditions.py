"""A rule that binds in some cases only."""

from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import digest, plain
from pytest_agentgate.common.text import clip
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.vocabulary import Dimension, Layer
from pytest_agentgate.rules.base import FromCase, Rule, shown
from pytest_agentgate.rules.targets import same

WHEN_USAGE = "`when` takes `field`, `equals` and `then`, which is the rule to apply"


def when(
    field: str,
    then: Rule,
    *,
    equals: Any,
    layer: Layer | None = None,
    dimension: Dimension | None = None,
) -> Rule:
    """`then` must hold in the cases whose `field` `equals` a value; other cases pass.

    A case that lacks the field is an error, so that a misspelt name cannot turn the rule off.

    Example: `rules.when("plan", equals="free", then=rules.tool_not_called("refund"))`
    """
    if not isinstance(field, str) or not isinstance(then, Rule):
        raise UsageError(f"{WHEN_USAGE}, such as rules.no_pii()")
    if not then.builtin:
        raise UsageError(f"`when` takes a built-in rule; put an `if` in {then.name} instead")
    wanted = equals if isinstance(equals, FromCase) else plain(equals)

    def check(case: Case, run: Run) -> None:
        value = plain(wanted.of(case)) if isinstance(wanted, FromCase) else wanted
        if same(plain(case[field]), value):
            then(case, run)

    name = clip(f"when({field} is {shown(wanted)}, {then.name})", 160)
    fingerprint = digest(field, wanted, then.fingerprint)
    made = Rule(name, check, then.layer, then.dimension, fingerprint, builtin=True)
    return made.labelled(None, layer, dimension)
