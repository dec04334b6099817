"""What a decision changes: the ramp's stage, the breaker, and the user's rollback command."""

import os
import subprocess
from pathlib import Path

from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import clip
from pytest_agentgate.model.rollout import CanaryResult
from pytest_agentgate.release.audit_log import AuditLog, State
from pytest_agentgate.release.rollout_plan import Rollback


def record_decision(log: AuditLog, result: CanaryResult) -> None:
    state, ramp = log.state, result.ramp
    state.breaker = result.breaker
    # A day that is decided again finds its stage already passed.
    if result.decision == "ramp" and ramp and len(state.ramped_on) + 1 == ramp.stage < ramp.stages:
        state.ramped_on.append(result.day)
    log.record(
        "decision",
        day=result.day,
        decision=result.decision,
        reasons=result.reasons,
        metric=result.metric,
        lift=result.lift,
        ramp=ramp,
        source=result.source,
    )


def reset(log: AuditLog, reason: str) -> None:
    """Close a tripped breaker. The treatment was taken off, so the ramp starts again."""
    log.state = State()
    log.record("reset", reason=reason)


def roll_back(log: AuditLog, rollback: Rollback, folder: Path) -> str:
    """Run the command, unless it has been run for this trip. Says what happened."""
    breaker = log.state.breaker
    if breaker.rollback_command != "not_run":
        return f"the rollback command is not run twice; it {breaker.rollback_command} before"
    # Written first, so that not even a crash lets it run twice.
    breaker.rollback_command = "started"
    log.record("rollback_started", command=rollback.command)
    try:
        done = subprocess.run(
            rollback.command,
            cwd=folder,
            env=os.environ | {"AGENTGATE_ROLLBACK_REASON": "; ".join(breaker.reasons)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=rollback.timeout,
            text=True,
            errors="replace",
        )
    except (OSError, ValueError) as error:
        breaker.rollback_command = "not_run"
        outcome = f"could not start ({error}); correct the plan and run this again"
    except subprocess.TimeoutExpired:
        breaker.rollback_command = "failed"
        outcome = f"was stopped after {rollback.timeout:g} s; roll back by hand"
    else:
        breaker.rollback_command = "failed" if done.returncode else "succeeded"
        outcome = "succeeded"
        if done.returncode:
            said = clip(redact(done.stdout)[-200:])
            words = f" ({said})" if said else ""
            outcome = f"failed with status {done.returncode}{words}; roll back by hand"
    log.record("rollback_ended", outcome=outcome)
    return f"the rollback command {outcome}"
