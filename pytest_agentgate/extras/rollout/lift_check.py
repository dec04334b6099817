"""The lift in the run record, and as a check of a test run."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from pytest_agentgate.extras.rollout.canary import canary
from pytest_agentgate.model.record import Check
from pytest_agentgate.model.rollout import CanaryResult
from pytest_agentgate.model.vocabulary import Decision
from pytest_agentgate.release.audit_log import AuditLog, default_log
from pytest_agentgate.release.rollout_plan import Plan, load_plan
from pytest_agentgate.report.lift_wording import lift_text

_DECISIONS: dict[str, Decision] = {"ramp": "pass", "rollback": "block"}


def business_lift(
    source: Path, *, metric: str | None, plan: Path | None, min_lift: float = 0
) -> tuple[dict[str, Any], Check]:
    """Passes where the canary would ramp on a gain above `min_lift`, in the metric's unit.

    The plan's audit log is read, so that a tripped breaker blocks; nothing is written.
    """
    settings = load_plan(plan) if plan else Plan()
    settings = settings.changed(metric=metric, min_lift=min_lift or None)
    result = canary(source, settings, AuditLog(default_log(plan)).state if plan else None)
    lift, decision = result.lift, _DECISIONS.get(result.decision, "needs_review")
    reasons = result.reasons
    if decision == "needs_review" and lift.low is not None and lift.high is not None:
        best = lift.high if result.better == "higher" else -lift.low
        if result.decision == "hold" and best < settings.min_lift:
            decision, reasons = "block", [f"the gain is under {settings.min_lift:g}"]
    message = f"{result.metric} lift {lift_text(lift)}: {'; '.join(reasons)}"
    check = Check("business_lift", decision, message, None, lift.estimate, settings.min_lift)
    return lift_record(result), check


def lift_record(result: CanaryResult) -> dict[str, Any]:
    """The value of `metrics.business_lift`."""
    about = {"metric": result.metric, "decision": result.decision, "day": result.day}
    about |= {"better": result.better, "reason": result.reasons[0]}
    return about | asdict(result.lift)
