"""From the results of all cases to the run record and its one decision."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence

from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import now
from pytest_agentgate.common.text import counted, listed
from pytest_agentgate.decision.checks import shard_checks, suite_checks
from pytest_agentgate.decision.comparison import Comparison
from pytest_agentgate.decision.derived import unused_mock_notes
from pytest_agentgate.decision.diagnosis import diagnose
from pytest_agentgate.decision.pairs import Paired
from pytest_agentgate.decision.provenance import origins, replay_checks, skip_findings
from pytest_agentgate.decision.regression import conclude, without_baseline
from pytest_agentgate.decision.variants import variant_tables
from pytest_agentgate.judge_quality import qualification
from pytest_agentgate.judge_quality.corrected import corrected_pass_rate
from pytest_agentgate.judge_quality.figures import figures, judge_report
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.model.metrics import Metrics
from pytest_agentgate.model.plan import RunPlan
from pytest_agentgate.model.record import FORMAT, Check, RunEvents, RunRecord, SuiteRecord
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.model.vocabulary import Decision
from pytest_agentgate.results.metrics import breakdown, measure
from pytest_agentgate.results.outcome import Outcome, SuiteResults, rated
from pytest_agentgate.store.accepted import Acceptance
from pytest_agentgate.store.baseline import Baseline
from pytest_agentgate.strength.tally import tally

MoreChecks = Callable[[SuiteRecord], Iterable[Check]]


def worst(decisions: Iterable[Decision]) -> Decision:
    return max(decisions, key=("pass", "needs_review", "block").index, default="pass")


def decide(
    plan: RunPlan,
    suites: Sequence[SuiteResults],
    settings: Settings,
    events: RunEvents,
    baseline: Baseline | None = None,
    more_checks: MoreChecks = lambda suite: (),
    accepted: Sequence[Acceptance] = (),
) -> RunRecord:
    ran = [suite for suite in suites if suite.outcomes]
    missing = {s.plan.name: missing_results(plan, s, events) for s in suites}
    record = _blank_record(plan, ran, settings, events)
    if settings.qualify and not plan.shard:
        record.checks += qualification.qualify(ran, settings)
    record.suites = [_suite_record(suite, settings) for suite in suites]
    for suite, results in zip(record.suites, suites, strict=True):
        record.checks += replay_checks(results, plan.code)
        if plan.shard:
            record.checks += shard_checks(suite, results)
        # A threshold on the cases that happened to end before a stop would mean nothing.
        elif suite.decision != "skipped" and not missing[suite.name]:
            required = settings.require_qualified
            record.checks += suite_checks(suite, results, require_qualified=required)
            record.checks += more_checks(suite)
    record.metrics.business_lift = next(
        (suite.metrics.business_lift for suite in record.suites if suite.metrics.business_lift),
        None,
    )
    worse: list[Paired] = []
    compares = bool(ran) and not plan.shard
    if compares and baseline:
        comparison = Comparison(baseline, suites, settings, events)
        record.regression, checks = conclude(comparison, settings, events)
        if events.regression_certain_after or not any(missing.values()):
            record.checks += checks
        worse = comparison.worse()
    elif compares and settings.baseline:
        record.regression, checks = without_baseline(plan, accepted)
        record.checks += checks
    elif compares and not settings.save_baseline and _bounds_drop(ran, settings):
        message = "no drop can be ruled out without a baseline; name one with --gate-baseline"
        record.checks.append(Check("max_drop", "needs_review", message))

    skips = skip_findings(events, settings.may_skip, [suite.plan for suite in suites])
    findings = list(events.findings)
    for suite, results in zip(record.suites, suites, strict=True):
        own = _case_findings(suite.name, results.cases)
        own += [_finding(check) for check in record.checks if check.suite == suite.name]
        if suite.name in skips:
            own.append(skips.pop(suite.name))
        if results.outcomes:
            suite.decision = worst(finding.decision for finding in own)
            if missing[suite.name]:
                suite.decision = worst([suite.decision, "needs_review"])
        findings += own
    findings += [_finding(check) for check in record.checks if check.suite not in missing]
    findings += [*skips.values(), *_gaps(sum(missing.values()), bool(ran), events)]
    settle(record, findings)
    record.behind_checks = _behind_checks(record, suites, worse)
    record.notes += [note for suite in ran for note in unused_mock_notes(suite)]
    record.variants = variant_tables(suites)
    record.diagnosis = diagnose(suites, record, settings)
    record.partial_reasons = partial_reasons(record)
    record.partial = bool(record.partial_reasons)
    return record


def _behind_checks(
    record: RunRecord, suites: Sequence[SuiteResults], worse: Sequence[Paired]
) -> dict[str, list[str]]:
    failed = [check for check in record.checks if check.decision != "pass"]
    on_suites = {check.suite for check in failed if check.name not in ("coverage", "standard")}
    against_baseline = any(c.name in ("regression", "max_drop") for c in failed)
    crashes = any(check.name == "new_errors" for check in failed)
    dropped = {(pair.suite, pair.outcome.id) for pair in worse if against_baseline}
    behind = {
        suite.plan.name: [
            case.id
            for case in suite.cases
            if case.fresh_failure
            or (crashes and case.decision == "error" and case.fresh and not case.fresh_results[1])
            or (suite.plan.name, case.id) in dropped
            or (suite.plan.name in on_suites and case.excuse == "tolerated")
        ]
        for suite in suites
    }
    return {name: ids for name, ids in behind.items() if ids}


def settle(record: RunRecord, findings: Iterable[Finding]) -> None:
    """Let further findings lower the decision."""
    against = [finding for finding in findings if finding.decision != "pass"]
    against.sort(key=lambda finding: finding.decision != "block")
    record.decision = worst([record.decision, *(finding.decision for finding in against)])
    record.findings += against
    record.reasons += [finding.text for finding in against]


def _bounds_drop(suites: Sequence[SuiteResults], settings: Settings) -> bool:
    return any(settings.max_drop is not None or "max_drop" in s.plan.thresholds for s in suites)


def missing_results(plan: RunPlan, suite: SuiteResults, events: RunEvents) -> int:
    name = suite.plan.name
    absent = sum(case_id not in suite.outcomes for case_id in plan.selected.get(name, ()))
    return max(0, absent - events.skipped.get(name, 0))


def _finding(check: Check) -> Finding:
    place = f"{check.suite}: " if check.suite else ""
    return Finding("check", check.decision, f"{place}{check.name}: {check.message}")


def _case_findings(suite: str, cases: Sequence[Outcome]) -> list[Finding]:
    kinds: dict[str, tuple[Decision, str]] = {
        "fail": ("block", "failed"),
        "needs_review": ("needs_review", "in doubt"),
        "error": ("needs_review", "in error"),
    }
    findings = [
        Finding("cases", decision, f"{suite}: {counted(len(ids), 'case')} {word}: {listed(ids)}")
        for kind, (decision, word) in kinds.items()
        if (ids := [case.id for case in cases if case.decision == kind and not case.excuse])
    ]
    return findings + [
        Finding("cases", failure[0], f"{suite}: in a fresh trial of {case.id}: {failure[1]}")
        for case in cases
        if (failure := case.fresh_failure)
    ]


def _gaps(missing: int, evaluated: bool, events: RunEvents) -> list[Finding]:
    stopped = events.stopped
    if missing:
        cause = f": {stopped}" if stopped else ""
        return [
            Finding("not_run", "needs_review", f"no result for {counted(missing, 'case')}{cause}")
        ]
    if evaluated:
        return []
    cause = stopped or "no gated case was collected, or a filter or skip left none"
    return [Finding("not_run", "needs_review", f"nothing was evaluated: {cause}")]


def partial_reasons(record: RunRecord, except_for: Collection[str] = ()) -> list[str]:
    """What the run left out, apart from the suites `except_for`."""
    reasons = list(record.circumstances.partial_reasons)
    reasons += [
        f"{file} was skipped"
        for file in record.circumstances.skipped_files
        if file not in except_for
    ]
    reasons += [
        f"{name} is in the baseline and was not collected"
        for name in (record.regression.not_collected if record.regression else ())
        if name.partition("::")[0] not in except_for
    ]
    if "regrade" in record.origins:
        reasons.append("it is a regrade of recorded runs, and the agent was not run")
    if record.shard:
        return [*reasons, f"this is shard {record.shard}, and `agentgate merge` decides"]
    for suite in record.suites:
        if suite.name in except_for:
            continue
        if suite.decision == "skipped":
            reasons.append(f"{suite.name} did not run")
        elif not suite.whole:
            done = sum(suite.kinds.values())
            reasons.append(f"{suite.name} ran {done:,} of {counted(suite.plan.cases, 'case')}")
    return reasons


def _blank_record(
    plan: RunPlan, ran: Sequence[SuiteResults], settings: Settings, events: RunEvents
) -> RunRecord:
    usage = Usage()
    for part in (events.unused, *(suite.usage for suite in ran)):
        usage.add(part)
    judges = {f"{s.judge.model}@{s.judge.fingerprint[:8]}" for s in ran if s.judge}
    versions = sorted({suite.plan.dataset_version for suite in ran})
    return RunRecord(
        format=FORMAT,
        run_id=plan.run_id,
        decision="pass",
        partial=False,
        started=plan.started,
        finished=now(),
        stage=settings.stage,
        commit=plan.commit,
        dirty=plan.dirty,
        code=plan.code,
        origins=origins(ran),
        shard=plan.shard and "{}/{}".format(*plan.shard),
        model=plan.model or ", ".join(sorted({m for suite in ran for m in suite.models})) or None,
        agent_version=plan.agent_version,
        prompt_version=plan.prompt_version,
        judge_version=", ".join(sorted(judges)) or None,
        dataset_version=digest(versions) if len(versions) > 1 else next(iter(versions), None),
        ab_randomized=any(suite.plan.grading.compares_pairs for suite in ran),
        metrics=_metrics(ran),
        usage=usage,
        strength=tally(ran),
        circumstances=events,
        notes=list(dict.fromkeys(events.notes)),
    )


def _metrics(suites: Sequence[SuiteResults]) -> Metrics:
    """Suites that measure a judge stay out of the agent's pass rate, unless there is no other."""
    of_agent = [suite for suite in suites if suite.plan.grading.scores_agent] or suites
    # Derived cases are easier or harder than their originals, and would move the suite's figures.
    cases = [case for suite in of_agent for case in suite.cases]
    metrics = measure(rated(cases))
    judged = [
        figures(s.cases, s.plan.grading)
        for s in suites
        if not s.plan.grading.scores_agent and s.outcomes
    ]

    def pooled(rate: str) -> float | None:
        parts = [(f.cases, f.rates[rate].value) for f in judged if rate in f.rates]
        if len(parts) < 2:
            return parts[0][1] if parts else None
        return sum(n * value for n, value in parts) / sum(n for n, _ in parts)

    metrics.corrected_pass_rate = corrected_pass_rate(suites)
    metrics.judge_accuracy = pooled("accuracy")
    metrics.position_consistency = pooled("position_consistency")
    metrics.win_rate = pooled("win_rate")
    return metrics


def _suite_record(suite: SuiteResults, settings: Settings) -> SuiteRecord:
    cases, mode = suite.cases, suite.plan.grading
    counts = dict.fromkeys(("pass", "fail", "needs_review", "error", "tolerated", "xfail"), 0)
    for case in cases:
        counts[case.decision] += 1
        if case.excuse:
            counts[case.excuse] = counts.get(case.excuse, 0) + 1
    means = breakdown(cases)
    return SuiteRecord(
        name=suite.plan.name,
        plan=suite.plan,
        decision="pass" if cases else "skipped",
        whole=suite.whole and bool(cases),
        counts=counts,
        metrics=_metrics([suite]),
        usage=suite.usage,
        criteria=means["criterion"],
        layers=means["layer"],
        dimensions=means["dimension"],
        kinds=dict(Counter(case.kind for case in cases)),
        unstable=[case.id for case in cases if 0 < case.passes < len(case.trials)],
        applied=suite.applied,
        never_applied=suite.never_applied,
        judge=suite.judge,
        judge_report=judge_report(cases, mode) if cases and not mode.scores_agent else None,
        qualifications=qualification.statuses(suite, settings) if cases else [],
        strength=tally([suite]),
    )
