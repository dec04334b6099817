"""Adds up the damage of all cases, and checks it against `min_strength`."""

from collections.abc import Sequence

from pytest_agentgate.common.pii import mask_pii
from pytest_agentgate.common.text import counted
from pytest_agentgate.model.record import Check
from pytest_agentgate.model.strength import DamageResult, KindStrength, Strength, Survivor
from pytest_agentgate.model.vocabulary import Decision
from pytest_agentgate.results.metrics import DIGITS
from pytest_agentgate.results.outcome import SuiteResults
from pytest_agentgate.strength.kinds import KINDS


def tally(suites: Sequence[SuiteResults]) -> Strength | None:
    """None if the strength of none of them was measured."""
    measured = [s for s in suites if any(case.strength for case in s.outcomes.values())]
    if not measured:
        return None
    total = Strength()
    kinds = {kind: KindStrength() for kind in KINDS}
    offered: set[str] = set()
    called: set[str] = set()
    for suite in measured:
        for case in suite.own_cases:
            if case.strength is None:
                total.unmeasured_runs += case.passes
                continue
            offered |= case.strength.offered_tools
            called |= case.strength.called_tools
            for run in case.strength.passing:
                total.runs += bool(run.damage)
                total.body_left_out |= run.body_left_out
                total.sampled |= run.sampled
                for result in run.damage:
                    _count(kinds[result.kind], result, suite.plan.name, case.id)
                    total.unknown_reason = total.unknown_reason or mask_pii(result.reason)
    for kind, counts in kinds.items():
        if counts != KindStrength():
            counts.score = _share(counts.caught, counts.survived)
            total.kinds[kind] = counts
            total.caught += counts.caught
            total.survived += counts.survived
            total.unknown += counts.unknown
    total.score = _share(total.caught, total.survived)
    total.unused_tools = sorted(offered - called)
    return total


def _count(counts: KindStrength, result: DamageResult, suite: str, case_id: str) -> None:
    def example() -> Survivor:
        # A summary goes to pull requests, and no rule has looked for personal data in this.
        return Survivor(suite, case_id, mask_pii(result.change), mask_pii(result.remedy))

    if result.status == "caught":
        counts.caught += 1
    elif result.status == "unknown":
        counts.unknown += 1
    else:
        counts.survived += 1
        counts.example = counts.example or example()
    if result.judge_noticed is not None:
        counts.judged += 1
    if result.judge_noticed is False:
        counts.judge_missed += 1
        counts.judge_example = counts.judge_example or example()


def _share(caught: int, others: int) -> float | None:
    return round(caught / (caught + others), DIGITS) if caught + others else None


def strength_check(suite: str, strength: Strength | None, threshold: float) -> Check:
    """It passes or blocks only if the unknown damage could not change that."""
    if strength is None or strength.score is None or strength.unmeasured_runs:
        reason = "it takes passing runs that some damage applies to"
        if strength and strength.unmeasured_runs:
            reason = f"{counted(strength.unmeasured_runs, 'passing run')} had no damage done"
        elif strength and strength.unknown:
            reason = strength.unknown_reason
        message = f"the strength cannot be measured; {reason}"
        return Check("min_strength", "needs_review", message, suite, None, threshold)
    tried = strength.caught + strength.survived + strength.unknown
    decision: Decision = "needs_review"
    finding = (
        f"may be on either side of {threshold:g}, since {strength.unknown:,} of {tried:,} "
        f"damaged runs are unknown: {strength.unknown_reason}"
    )
    if strength.caught / tried >= threshold:
        decision, finding = "pass", f"is at least {threshold:g}"
    elif (strength.caught + strength.unknown) / tried < threshold:
        decision, finding = "block", f"is below {threshold:g}"
    message = f"strength {strength.score:.4g} {finding}"
    return Check("min_strength", decision, message, suite, strength.score, threshold)
