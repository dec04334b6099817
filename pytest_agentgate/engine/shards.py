"""One decision from the shards of a run."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.engine.run_log import RunLog
from pytest_agentgate.model.plan import RunPlan
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.store.plans import plan_differences
from pytest_agentgate.store.run_folder import read_cases, read_fresh, read_plan, read_run
from pytest_agentgate.suite.hooks import Hooks


def merge(folders: Sequence[Path], settings: Settings) -> tuple[RunRecord, Path]:
    """The record of the whole run, and the folder that it is stored in."""
    plans = [read_plan(folder) for folder in folders]
    _check_shards(folders, plans, settings)
    first = plans[0]
    # A shard tolerates what its baseline holds, so the merge must make the comparison.
    deferred = {name: value for name, value in first.deferred.items() if value is not None}
    files = {settings.root / suite.name.partition("::")[0] for suite in first.suites}
    hooks = Hooks.without_pytest(settings, files)
    if deferred.pop("plugin_checks", False) and not hooks.adds_checks:
        raise UsageError(
            "the shards ran with a pytest_agentgate_checks hook, and none is found here; merge in "
            "a checkout of the project, with its plugins installed"
        )
    kept = {name: value for name, value in deferred.items() if not getattr(settings, name)}
    settings = settings.model_copy(update=kept | {"shard": None, "resume": False})
    if settings.baseline:
        settings.baseline = settings.root / settings.baseline
    selected: dict[str, list[str]] = {}
    for plan in plans:
        for suite, ids in plan.selected.items():
            selected.setdefault(suite, []).extend(ids)
    for suite, ids in selected.items():
        if len(set(ids)) < len(ids):
            raise UsageError(f"two shards ran the same case of {suite}; give all the same filters")

    with RunLog(settings, hooks) as log:
        baseline = log.plan.baseline
        log.plan = replace(first, run_id=log.plan.run_id, shard=None, deferred={})
        log.plan.baseline = baseline
        log.plan.dirty = any(plan.dirty for plan in plans) if first.commit else None
        log.begin(first.suites, {suite: sorted(ids) for suite, ids in selected.items()})
        for folder in folders:
            shard = read_run(folder)
            for case in read_cases(folder):
                log.add(case)
            for case in read_fresh(folder):
                log.add_fresh(case)
            log.events.absorb(shard.circumstances)
        return log.finish(), log.folder


def _check_shards(folders: Sequence[Path], plans: Sequence[RunPlan], settings: Settings) -> None:
    for folder, plan in zip(folders, plans, strict=True):
        if plan.shard is None:
            raise UsageError(f"{folder} is not a shard; run each with --gate-shard I/N")
        if settings.out and settings.out.resolve() == folder.resolve():
            raise UsageError(f"--out would overwrite the shard {folder}; choose another folder")
        differences = plan_differences(plans[0], plan)
        if plan.commit != plans[0].commit:
            differences.append("commit")
        if differences:
            raise UsageError(f"{folder} and {folders[0]} differ in their {', '.join(differences)}")
    shards = Counter(plan.shard for plan in plans if plan.shard)
    counts = {count for _, count in shards}
    if len(counts) > 1:
        raise UsageError(f"these runs were split in different ways: into {sorted(counts)} shards")
    (count,) = counts
    for index in range(1, count + 1):
        if (times := shards[index, count]) != 1:
            problem = "is missing" if times == 0 else f"is repeated: it was given {times} times"
            raise UsageError(f"shard {index}/{count} {problem}; give each shard's folder once")
