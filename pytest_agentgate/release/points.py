"""The twelve points. Each says what it found, or raises `Lacking`."""

from collections.abc import Callable
from datetime import date

from pytest_agentgate.common.storage import read_versioned
from pytest_agentgate.common.text import counted, listed, percent
from pytest_agentgate.decision.diagnosis import routes
from pytest_agentgate.inputs.leaks import find_leaks
from pytest_agentgate.judge_quality import qualification
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.judge_records import QualificationStatus
from pytest_agentgate.model.vocabulary import CAUSES, Kind
from pytest_agentgate.release.canary_point import business_lift, plan_of
from pytest_agentgate.release.coverage_point import rule_coverage
from pytest_agentgate.release.rollout_plan import BUCKETS
from pytest_agentgate.release.run_point import complete_run
from pytest_agentgate.release.sources import (
    Evidence,
    Found,
    Frozen,
    Lacking,
    Signoff,
    hashes_now,
)
from pytest_agentgate.store.run_folder import read_cases

_RISK_SETS: tuple[Kind, ...] = ("bad_case", "adversarial", "red_team", "safety")
_TABLE = "[tool.agentgate.release]"


def frozen_prompts(evidence: Evidence) -> Found:
    release, root = evidence.release, evidence.settings.root
    if not release.frozen:
        raise Lacking(f"no prompt or schema is listed as `frozen` in {_TABLE}")
    if not (root / release.hashes).exists():
        raise Lacking(f"there is no {release.hashes}; run `agentgate admit --freeze`")
    frozen = read_versioned(root / release.hashes, Frozen, "file of frozen hashes")
    present = hashes_now(root, release.frozen)
    if changed := sorted(
        n for n in {*present, *frozen.files} if present.get(n) != frozen.files.get(n)
    ):
        remedy = "review that and run `agentgate admit --freeze`"
        raise Lacking(f"changed since {frozen.date}: {listed(changed)}; {remedy}", failed=True)
    return "met", f"{counted(len(present), 'file')} as frozen on {frozen.date}"


def isolated_splits(evidence: Evidence) -> Found:
    cases = [
        Case(case.id, case.input, case.expected, split=case.split, content=case.content)
        for case in read_cases(evidence.folder)
    ]
    splits = {case.split or "test" for case in cases}
    if len(splits) < 2:
        raise Lacking("no two splits ran; give the held-out cases a `split`, such as validation")
    leaks = find_leaks(cases) + [leak for suite in evidence.results for leak in suite.plan.leaks]
    if twins := sorted({f"{x.case} ({x.split}) and {x.twin} ({x.twin_split})" for x in leaks}):
        raise Lacking(f"the same case is in two splits: {listed(twins)}", failed=True)
    return "met", f"no case is in two of: {', '.join(sorted(splits))}"


def risk_sets(evidence: Evidence) -> Found:
    cases = [case for suite in evidence.live for case in suite.cases if case.excuse != "unreached"]
    counts = {kind: sum(case.kind == kind for case in cases) for kind in _RISK_SETS}
    if absent := [str(kind) for kind, count in counts.items() if not count]:
        raise Lacking(f"the agent ran no case of these kinds: {listed(absent)}")
    return "met", ", ".join(f"{count} {kind}" for kind, count in counts.items())


def _judges(evidence: Evidence) -> list[QualificationStatus]:
    """The qualification, as it stands now, of each judge that grades the agent."""
    judged = [s for s in evidence.gating if any(rubric.judge for rubric in s.plan.rubrics)]
    if idle := [suite.plan.name for suite in judged if not suite.outcomes]:
        raise Lacking(f"no judge was seen for {listed(idle)}, which did not run")
    return [
        status for suite in judged for status in qualification.statuses(suite, evidence.settings)
    ]


def qualified_judge(evidence: Evidence) -> Found:
    if not (judges := _judges(evidence)):
        return "not_applicable", "no judge grades the agent"
    said = {f"the judge of {s.rubric} ({s.mode}) is {s.message}": s.status for s in judges}
    if lacks := [text for text, status in said.items() if status != "qualified"]:
        raise Lacking("; ".join(lacks), failed="unqualified" in said.values())
    signed = _signed(evidence, "gold_labels", "that people made the gold labels")
    return "signed", "; ".join([*said, signed])


def mined_rules(evidence: Evidence) -> Found:
    mined = {
        rubric.name: rubric.provenance
        for suite in evidence.gating
        for rubric in suite.plan.rubrics
        if rubric.provenance
        and ("mine" in str(rubric.provenance.get("method")) or "cv_accuracy" in rubric.provenance)
    }
    found = []
    for name, made in mined.items():
        figures = [made.get("cv_accuracy"), made.get("holdout_accuracy")]
        known = [figure for figure in figures if isinstance(figure, int | float)]
        if len(known) < len(figures):
            raise Lacking(f"the mined rubric {name} has no cross-validated and held-out accuracy")
        found.append(f"{name}: {percent(known[0])} cross-validated, {percent(known[1])} held out")
        if min(known) <= 0.5:
            raise Lacking(f"no better than chance: {found[-1]}", failed=True)
    return ("met", "; ".join(found)) if found else ("not_applicable", "no mined rubric is in use")


def rollout_plan(evidence: Evidence) -> Found:
    plan = plan_of(evidence)
    parts = {f"a {bucket} bucket": bucket in plan.buckets for bucket in BUCKETS} | {
        "limits.budget": bool(plan.limits.budget),
        "limits.traffic": bool(plan.limits.traffic),
        "limits.risks": bool(plan.limits.risks),
        "a rollback command": bool(plan.rollback),
    }
    if absent := [name for name, present in parts.items() if not present]:
        raise Lacking(f"{evidence.release.plan} lacks {listed(absent, len(absent))}")
    signed = _signed(evidence, "rollback_rehearsed", "that the rollback was rehearsed")
    return "signed", f"three buckets, limits and a rollback in {evidence.release.plan}; {signed}"


def owners(evidence: Evidence) -> Found:
    routed = routes(evidence.settings)
    needed = [cause for cause in CAUSES if cause != "test"]
    if unowned := [
        cause for cause in needed if cause not in routed or not routed[cause].owner.strip()
    ]:
        raise Lacking(f"[tool.agentgate.owners] names nobody for: {listed(unowned, len(unowned))}")
    return "met", ", ".join(f"{cause}: {routed[cause].owner}" for cause in needed)


def versions(evidence: Evidence) -> Found:
    record = evidence.record
    stated = {
        "agent_version": record.agent_version or record.commit,
        "model": record.model,
        "prompt_version": record.prompt_version,
        "dataset_version": record.dataset_version,
    }
    if absent := [name for name, value in stated.items() if not value]:
        raise Lacking(f"the run states no {listed(absent)}; set that and run again")
    stated["judge_version"] = record.judge_version
    return "met", ", ".join(f"{name} {value}" for name, value in stated.items() if value)


def judge_recalibrated(evidence: Evidence) -> Found:
    if not (judges := _judges(evidence)):
        return "not_applicable", "no judge grades the agent"
    most, ages = evidence.release.max_judge_age_days, []
    for status in judges:
        if status.date is None or status.status == "stale":
            raise Lacking(f"the present judge of {status.rubric} was never calibrated")
        ages.append((date.today() - date.fromisoformat(status.date)).days)
        if ages[-1] > most:
            raise Lacking(
                f"the judge of {status.rubric} was calibrated {ages[-1]} days ago, and the limit "
                f"is {most}; run `{qualification.COMMAND}`"
            )
    return (
        "met",
        f"the oldest calibration is {counted(max(0, *ages), 'day')} old, of {most} allowed",
    )


def _signed(evidence: Evidence, name: str, claim: str) -> str:
    signoff: Signoff | None = getattr(evidence.people.signoffs, name)
    if signoff is None:
        raise Lacking(f"nobody has signed {claim}; add `{name}` to {evidence.release.signoffs}")
    return f"sign-off by {signoff.by} on {signoff.date} {claim}"


POINTS: dict[str, Callable[[Evidence], Found]] = {
    point.__name__: point
    for point in (
        frozen_prompts,
        rule_coverage,
        isolated_splits,
        risk_sets,
        qualified_judge,
        mined_rules,
        rollout_plan,
        business_lift,
        owners,
        versions,
        judge_recalibrated,
        complete_run,
    )
}
