"""Keeps a test's body from passing, or failing, on what the gate could not see."""

from pytest_agentgate.grading.rule_results import describe_rule
from pytest_agentgate.model.rule_result import RuleResult
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.rules.views import Watch


def settle_body(verdict: Verdict, watch: Watch, error: BaseException | None) -> bool:
    """Whether the body relied on something unseen. The verdict then says so, whatever `error`."""
    unseen = watch.unseen
    if unseen is None:
        return False
    if error is not None:
        unseen += f" (the body raised {type(error).__name__})"
    result = RuleResult("the test's body", "unknown", "reasoning", "decision", unseen)
    verdict.rules.append(result)
    if not verdict.hard:
        verdict.decision, verdict.summary = "needs_review", describe_rule(result)
    return True
