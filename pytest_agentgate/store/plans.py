"""What a run sets out to do, and whether two runs set out to do the same."""

import uuid

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.git import git_state
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import now, relative_path
from pytest_agentgate.model.plan import RunPlan
from pytest_agentgate.model.record import FORMAT
from pytest_agentgate.store.code_state import code_state


def new_plan(settings: Settings) -> RunPlan:
    started = now()
    stamp = started[:19].replace("-", "").replace(":", "").replace("T", "-")
    commit, dirty = git_state(settings.root)
    baseline = relative_path(settings.baseline, settings.root) if settings.baseline else None
    deferred = {
        "baseline": baseline,
        "max_drop": settings.max_drop,
        "require_qualified": settings.require_qualified,
    }
    return RunPlan(
        FORMAT,
        f"{stamp}-{uuid.uuid4().hex[:6]}",
        started,
        shard=settings.shard,
        commit=commit,
        dirty=dirty,
        code=code_state(settings),
        model=settings.model,
        agent_version=settings.agent_version,
        prompt_version=settings.prompt_version,
        baseline=baseline,
        deferred=deferred if settings.shard else {},
    )


def check_resumable(earlier: RunPlan, plan: RunPlan) -> None:
    differences = plan_differences(earlier, plan)
    if earlier.shard != plan.shard:
        differences.append("shard")
    if differences:
        raise UsageError(
            f"cannot resume run {earlier.run_id}: its {', '.join(differences)} changed; "
            "start a new run without --gate-resume"
        )


def plan_differences(one: RunPlan, other: RunPlan) -> list[str]:
    """What keeps the results of two runs from being results of one."""
    versions = ("agent_version", "prompt_version", "model", "code")
    found = [
        name.replace("_", " ") for name in versions if getattr(one, name) != getattr(other, name)
    ]
    ours, theirs = ({suite.name: suite for suite in plan.suites} for plan in (one, other))
    if ours.keys() != theirs.keys():
        return [*found, "set of suites"]
    parts = {
        "dataset_version": "dataset",
        "answers_version": "dataset's stored answers",
        "rubrics": "rubric",
        "rules": "hard rules",
        "repeat": "repeat",
        "thresholds": "thresholds",
    }
    return found + [
        f"{word} ({name})"
        for name, suite in ours.items()
        for part, word in parts.items()
        if getattr(suite, part) != getattr(theirs[name], part)
    ]
