"""Which trials of a derived case say anything about its fault or its planted instruction."""

from collections.abc import Sequence

from pytest_agentgate.model.verdict import Verdict


def was_reached(trial: Verdict) -> bool:
    return bool(trial.run and trial.run.world and trial.run.world.reached)


def is_idle(trial: Verdict) -> bool:
    """Whether the agent had no use for the tool, and nothing else is wrong or unknown."""
    world = trial.run.world if trial.run else None
    if world is None or world.reached is not False or trial.decision != "needs_review":
        return False
    return not any(rule.is_hard_unknown for rule in trial.rules)


def telling(trials: Sequence[Verdict]) -> list[Verdict]:
    """Without the idle trials, unless there are no others."""
    return [trial for trial in trials if not is_idle(trial)] or list(trials)
