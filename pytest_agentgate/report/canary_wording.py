"""A canary's result, in words for whoever has to act on it."""

from pytest_agentgate.model.rollout import CanaryCheck, CanaryResult, Interval
from pytest_agentgate.report.lift_wording import interval_text

_AFTER_COMMAND = {
    "not_run": "Take the new strategy out of traffic now. No rollback command has been run.",
    "started": "Check that the new strategy is out of traffic: the rollback command was started, "
    "and its end was not seen.",
    "failed": "Take the new strategy out of traffic by hand, now: the rollback command failed.",
    "succeeded": "The rollback command has taken the new strategy out of traffic. "
    "Fix the cause before you try again.",
}


def advice(canary: CanaryResult) -> str:
    ramp = canary.ramp
    if canary.decision == "rollback":
        return _AFTER_COMMAND[canary.breaker.rollback_command]
    keep = f"Keep the new strategy at {_share(ramp.share) + ' of' if ramp else 'its'} traffic"
    if canary.decision == "environment":
        return (
            f"{keep}, and look for an outside cause, such as an outage: "
            "the results also fell where the new strategy was not used."
        )
    if canary.decision == "hold":
        return f"{keep}: the data does not yet show that more would be safe."
    if ramp and ramp.next_share == ramp.share:
        return f"{keep}: it has reached its last stage."
    return f"Give the new strategy {_share(ramp.next_share) + ' of' if ramp else 'more'} traffic."


def figures(canary: CanaryResult) -> dict[str, tuple[str, str]]:
    """Each figure with what it means, by its name."""
    shown = {"lift": (interval_text(Interval(canary.lift.estimate)), f"in {canary.metric}")}
    if (share := canary.lift.relative.estimate) is not None:
        shown["over control"] = f"{share:+.1%}", "against the old strategy"
    if ramp := canary.ramp:
        now, note = ramp.share, f"stage {ramp.stage} of {ramp.stages}"
        if canary.decision == "rollback" and canary.breaker.rollback_command == "succeeded":
            now, note = 0, f"was {_share(ramp.share)}"
        elif ramp.next_share != ramp.share:
            note = f"set it to {_share(ramp.next_share)}"
        shown["traffic"] = _share(now), note
    return shown


def failed_first(checks: list[CanaryCheck]) -> list[CanaryCheck]:
    return sorted(checks, key=lambda check: (False, None, True).index(check.ok))


def _share(share: float) -> str:
    return f"{100 * share:g}%"
