"""The release point on business lift: what the canary decided, and whether its breaker tripped."""

from typing import Any

from pytest_agentgate.common.text import listed
from pytest_agentgate.model.rollout import Breaker
from pytest_agentgate.release.audit_log import AuditLog, default_log
from pytest_agentgate.release.rollout_plan import Plan, load_plan
from pytest_agentgate.release.sources import Evidence, Found, Lacking
from pytest_agentgate.store.run_folder import stored_breaker

_RESET = "once that is mended, close the breaker with `agentgate canary --reset REASON`"
_RESET_RUN = f"{_RESET} and this run's `--run`"


def business_lift(evidence: Evidence) -> Found:
    """A waiver excuses a canary that has not run or decided. It cannot overrule a rollback."""
    lift = evidence.record.metrics.business_lift or {}
    decision, estimate = lift.get("decision"), lift.get("estimate")
    size = "no known lift" if estimate is None else f"a lift of {estimate:.4g}"
    found = f"{decision} on day {lift.get('day')}, with {size} in {lift.get('metric')}"
    if decision == "rollback":
        why = f": {lift['reason']}" if "reason" in lift else ""
        raise Lacking(f"the canary decided {found}{why}; {_RESET_RUN}", failed=True, waivable=False)
    # A resume writes the record anew, without the lift.
    _refuse_tripped(stored_breaker(evidence.folder), _RESET_RUN)
    logged = _logged_decision(evidence)
    if lift and decision != "ramp":
        raise Lacking(f"the canary has proven no gain: {found}; run it again on more days")
    # A stored ramp may be older than the log's decision, or made without the plan's limits.
    if logged and logged.get("decision") != "ramp":
        raise Lacking(
            f"the plan's canary last decided {logged.get('decision')} on day {logged.get('day')}: "
            f"{listed(logged.get('reasons', []), 2)}; run it again on more days"
        )
    if lift:
        if evidence.release.plan:
            _check_aim(plan_of(evidence), lift)
        return "met", f"the canary decided {found}"
    none_yet = "none yet"
    if logged:
        none_yet = f"none for this run, and ramp on day {logged.get('day')} in the audit log"
    plan = plan_of(evidence)
    if not plan.metric or "control" not in plan.buckets:
        raise Lacking(
            f"{evidence.release.plan} needs a `metric`, and `control` under `buckets`, "
            "to measure lift"
        )
    return "met", (
        f"{none_yet}; the plan decides by the lift in {plan.metric} over its control bucket"
    )


def _logged_decision(evidence: Evidence) -> dict[str, Any] | None:
    """The last one in the plan's audit log. A tripped breaker there blocks."""
    if not evidence.release.plan:
        return None
    log = AuditLog(default_log(evidence.settings.root / evidence.release.plan))
    _refuse_tripped(log.state.breaker, _RESET)
    return log.last_decision()


def _refuse_tripped(breaker: Breaker, remedy: str) -> None:
    if breaker.tripped:
        raise Lacking(
            f"the breaker tripped on day {breaker.day}: {listed(breaker.reasons, 2)}; {remedy}",
            failed=True,
            waivable=False,
        )


def _check_aim(plan: Plan, lift: dict[str, Any]) -> None:
    measured, better = lift.get("metric"), lift.get("better", plan.better)
    if better != plan.better:
        raise Lacking(
            f"the canary ramped on a {better} {measured}, but the plan wants it {plan.better}; "
            "run it with --plan and no --better"
        )
    if plan.metric and measured not in (plan.metric, plan.ratios.get(plan.metric, plan.metric)):
        raise Lacking(
            f"the canary ramped on {measured}, but the plan decides by {plan.metric}; "
            "run it with --plan and no --metric"
        )


def plan_of(evidence: Evidence) -> Plan:
    if evidence.release.plan is None:
        raise Lacking("no rollout `plan` is named in [tool.agentgate.release]")
    return load_plan(evidence.settings.root / evidence.release.plan)
